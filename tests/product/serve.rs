//! `hanspan serve`, on loopback. A dictionary supplies the entities that must be there.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpStream},
    process::{Child, ChildStderr},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::{binary::Folder, tiny};

struct Server {
    folder: Folder,
    process: Child,
    log: BufReader<ChildStderr>,
    port: u16,
}

struct Answer {
    status: u16,
    head: String,
    body: String,
}

fn model_args() -> [&'static str; 4] {
    ["--model", tiny::model().to_str().unwrap(), "--dict", "terms.tsv"]
}

impl Server {
    fn start(args: &[&str], environment: &[(&str, &str)]) -> Self {
        let folder = Folder::new();
        folder.write("terms.tsv", "张三\tPER\n");
        let mut command =
            folder.command(&[&["serve", "--port", "0"], &model_args()[..], args].concat());
        command
            .env_remove("HANSPAN_HOST")
            .env_remove("HANSPAN_API_KEY")
            .envs(environment.iter().copied());
        let mut process = command.spawn().unwrap();
        let log = BufReader::new(process.stderr.take().unwrap());
        let mut server = Self { folder, process, log, port: 0 };
        server.port = server.logged("listening on http://127.0.0.1:").parse().unwrap();
        server
    }

    /// Waits for a line that starts with `prefix`, and gives its rest.
    fn logged(&mut self, prefix: &str) -> String {
        let mut lines = self.log.by_ref().lines().map(Result::unwrap);
        lines
            .find_map(|line| line.strip_prefix(prefix).map(String::from))
            .expect("the server stopped early")
    }

    fn open(&self, request: &str, headers: &str) -> TcpStream {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let host = if headers.contains("Host:") { "" } else { "Host: localhost\r\n" };
        stream
            .write_all(
                format!("{request} HTTP/1.1\r\nConnection: close\r\n{host}{headers}\r\n")
                    .as_bytes(),
            )
            .unwrap();
        stream
    }

    fn send(&self, request: &str, headers: &str, body: impl AsRef<[u8]>) -> Answer {
        let stream =
            self.open(request, &format!("{headers}Content-Length: {}\r\n", body.as_ref().len()));
        finish(stream, body)
    }

    fn post(&self, path: &str, body: Value) -> Value {
        self.send(&format!("POST {path}"), "", body.to_string()).json(200)
    }

    /// A request that the server has accepted, and whose body is still to come.
    fn hold(&self, length: usize) -> TcpStream {
        let mut stream = self.open(
            "POST /predict",
            &format!("Expect: 100-continue\r\nContent-Length: {length}\r\n"),
        );
        let mut leave = [0; 25];
        stream.read_exact(&mut leave).unwrap();
        assert_eq!(&leave, b"HTTP/1.1 100 Continue\r\n\r\n");
        stream
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

fn finish(mut stream: TcpStream, body: impl AsRef<[u8]>) -> Answer {
    stream.write_all(body.as_ref()).unwrap();
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
}

impl Answer {
    #[track_caller]
    fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}

const SMALL: &str = r#"{"inputs":"张三"}"#;

#[test]
fn concurrent_clients_get_the_command_lines_answers() {
    let server = Server::start(&["--batch-tokens", "40"], &[]);
    let texts = [
        "😀张三  在北京",
        "",
        "质量为2kg的小球以v0=72km/h的速度匀速行驶，求动能",
        "<script>张三</script>\n李四",
    ];
    let lines: String = texts.iter().map(|text| format!("{}\n", json!({"text": text}))).collect();
    server.folder.write("texts.jsonl", lines);
    let predict = [&["predict", "--input", "texts.jsonl"], &model_args()[..]].concat();
    let records = server.folder.run(&predict).json_lines();
    let entities: Vec<&Value> = records.iter().map(|record| &record["entities"]).collect();

    assert_eq!(server.post("/analyse", json!({"inputs": texts})), json!(records));
    assert_eq!(server.post("/predict", json!({"inputs": texts})), json!(entities));
    assert_eq!(server.post("/predict", json!({"inputs": []})), json!([]));
    thread::scope(|scope| {
        for (text, &expected) in texts.iter().zip(&entities).cycle().take(16) {
            let server = &server;
            scope.spawn(move || {
                assert_eq!(&server.post("/predict", json!({"inputs": text})), expected)
            });
        }
    });
}

#[test]
fn offsets_are_code_points_for_label_studio_and_by_default() {
    let server = Server::start(&[], &[]);
    let text = "😀张三";
    for (offsets, start) in [(None, 1), (Some("utf16"), 2), (Some("bytes"), 4)] {
        let entities = server.post("/predict", json!({"inputs": text, "offsets": offsets}));
        assert_eq!(entities.as_array().unwrap().last().unwrap()["start"], start);
    }

    let config = r#"<View><Labels name="ner" toName="t"><Label value="人名" predicted_values="PER"/></Labels>
        <Text name="t" value="$content"/></View>"#;
    let version =
        server.post("/setup", json!({"project": "1.0", "schema": config}))["model_version"].clone();
    let answer = server.post(
        "/predict",
        json!({"tasks": [{"id": 1, "data": {"content": text}}], "label_config": config}),
    );
    let region = answer["results"][0]["result"].as_array().unwrap().last().unwrap();
    assert_eq!(region["value"], json!({"start": 1, "end": 3, "text": "张三", "labels": ["人名"]}));
    assert_eq!([&region["from_name"], &region["to_name"], &region["type"]], ["ner", "t", "labels"]);
    assert!(version.is_string() && answer["results"][0]["model_version"] == version);
}

#[test]
fn bad_requests_get_json_errors_and_are_counted() {
    let server = Server::start(&["--max-body", "100"], &[]);
    let large = vec![b' '; 3 << 20];
    for (request, body, status, cause) in [
        ("POST /predict", &b"{\"inputs\":"[..], 400, "JSON"),
        ("POST /predict", b"{\"inputs\":\"\xd5\xc5\xc8\xfd\"}", 400, "unicode"),
        ("POST /predict", br#"{"inputs":[1]}"#, 422, "list of strings"),
        ("POST /predict", br#"{"text":"a"}"#, 422, "inputs"),
        ("POST /predict", br#"{"tasks":[{"data":{}}]}"#, 422, "no text"),
        ("POST /predict", &large, 413, "100 bytes"),
        ("GET /predict", b"", 405, "method"),
        ("GET /missing", b"", 404, "path"),
    ] {
        let error = server.send(request, "", body).json(status);
        assert!(
            error["error"].as_str().unwrap().contains(cause) && error["help"].is_string(),
            "{error}"
        );
    }
    let chunked = server.open("POST /predict", "Transfer-Encoding: chunked\r\n");
    finish(chunked, format!("80\r\n{:128}\r\n0\r\n\r\n", "")).json(413);
    server.send("GET /info", "Host: hanspan.example\r\n", "").json(403);
    server.send("POST /predict", "", format!("\u{feff}{SMALL}")).json(200);

    let metrics = server.send("GET /metrics", "", "").body;
    for line in [
        r#"hanspan_requests_total{path="/predict",status="413"} 2"#,
        r#"hanspan_requests_total{path="other",status="404"} 1"#,
        r#"hanspan_request_duration_seconds_bucket{le="+Inf"} 1"#,
        "hanspan_tokens_total 2",
        "hanspan_queue_length 0",
    ] {
        assert!(metrics.lines().any(|found| found == line), "no {line} in {metrics}");
    }
}

#[test]
fn a_key_from_the_environment_guards_all_but_the_public_paths() {
    let server = Server::start(&[], &[("HANSPAN_API_KEY", "p")]);
    for request in ["POST /predict", "POST /analyse", "POST /setup", "GET /info", "GET /metrics"] {
        server.send(request, "", SMALL).json(401);
        server.send(request, "Authorization: Bearer q\r\n", SMALL).json(401);
    }
    server.send("POST /predict", "Authorization: Basic dTpw\r\n", SMALL).json(200);
    assert_eq!(
        server.send("GET /info", "Authorization: Bearer p\r\n", "").json(200)["limits"]["max_queue"],
        256
    );
    assert_eq!(server.send("GET /health", "", "").json(200)["status"], "UP");
    assert_eq!(server.send("GET /openapi.json", "", "").json(200)["openapi"], "3.1.0");
    let page = server.send("GET /", "", "");
    assert!(page.head.contains("default-src 'none'") && page.body.contains("<textarea"));
}

#[test]
fn a_full_queue_refuses_with_429_and_recovers() {
    let server = Server::start(&["--max-queue", "1"], &[]);
    let held = server.hold(SMALL.len());
    let refusal = server.send("POST /predict", "", SMALL);
    assert!(refusal.json(429)["kind"] == "overloaded" && refusal.head.contains("retry-after: 1"));
    server.send("GET /health", "", "").json(200);
    finish(held, SMALL).json(200);
    server.send("POST /predict", "", SMALL).json(200);
}

#[test]
fn a_stalled_request_times_out_and_frees_its_place() {
    let server = Server::start(&["--max-queue", "1", "--timeout", "1"], &[]);
    assert_eq!(finish(server.hold(10), "").json(504)["kind"], "timed_out");
    server.post("/predict", json!({"inputs": []}));
}

#[test]
fn a_taken_port_is_reported() {
    let server = Server::start(&[], &[]);
    let port = server.port.to_string();
    let second = server
        .folder
        .run(&[&["serve", "--host", "127.0.0.1", "--port", &port], &model_args()[..]].concat());
    second.says(1, &["can't listen on", "--port"]);
}

#[cfg(unix)]
#[test]
fn accepted_requests_are_finished_after_a_signal() {
    for signal in ["TERM", "INT"] {
        let mut server = Server::start(&[], &[]);
        let _silent = TcpStream::connect((Ipv4Addr::LOCALHOST, server.port)).unwrap();
        let held = server.hold(SMALL.len());
        let kill = format!("kill -s {signal} {}", server.process.id());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        server.logged("finishing the accepted requests");
        assert_eq!(finish(held, SMALL).json(200)[0]["text"], "张三");
        assert!(server.process.wait().unwrap().success());
    }
}
