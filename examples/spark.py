"""Tag a corpus under Spark, with one hanspan process for each partition.

    spark-submit examples/spark.py corpus.jsonl tagged --model /models/mine

The corpus is UTF-8, with a text or (with --from jsonl, or a .jsonl name) a JSON object on each
line. Every worker needs the binary and the model folder at the same paths.
"""

import argparse
import os
import shlex

from pyspark import SparkContext


def main() -> None:
    parser = argparse.ArgumentParser(description="Tag a corpus under Spark.")
    parser.add_argument("corpus", help="a file, folder or pattern that Spark can read")
    parser.add_argument("output", help="a new folder for the JSON Lines results")
    parser.add_argument("--from", dest="lines", choices=["text", "jsonl"], help="what lines hold")
    parser.add_argument("--model", help="a model folder (default: the built-in model)")
    parser.add_argument("--hanspan", default="hanspan", help="the binary's path on the workers")
    parser.add_argument("--partitions", type=int, help="the least number of partitions")
    args = parser.parse_args()

    with SparkContext(appName="hanspan") as spark:
        # Stated here, so that no partition decides the format by its own first line.
        lines = args.lines or ("jsonl" if args.corpus.endswith(".jsonl") else "text")
        threads = spark.getConf().get("spark.task.cpus", "1")
        command = [args.hanspan, "predict", "--quiet", "--input", "-", "--from", lines]
        command += [
            "--format",
            "jsonl",
            "--on-error",
            "record",
            "--threads",
            str(threads),
        ]
        if args.model:
            command += ["--model", args.model]
        # PySpark gives the process only this environment, and ignores its failure unless asked.
        texts = spark.textFile(args.corpus, args.partitions)
        tagged = texts.pipe(shlex.join(command), env={"PATH": os.environ["PATH"]}, checkCode=True)
        tagged.saveAsTextFile(args.output)


if __name__ == "__main__":
    main()
