"""MMIEE-BERT in other frameworks, to time hanspan against."""

import os

# These libraries report their use over the network unless they are told not to.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1", CI="true")
