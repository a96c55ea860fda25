//! An HTTP server that can misbehave in ways that real ones will not on demand, and a client.

use super::{Value, json};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, LazyLock};
use std::thread;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub text: String,
    pub json: Value,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or_default(String::as_str)
    }

    /// A field of the query, or of a form in the body.
    pub fn field(&self, name: &str) -> String {
        let encoded = self.path.split_once('?').map_or(self.text.as_str(), |(_, query)| query);
        let mut fields = url::form_urlencoded::parse(encoded.as_bytes());
        fields.find(|(key, _)| key == name).map(|(_, value)| value.into_owned()).unwrap_or_default()
    }
}

#[derive(Clone)]
pub enum Reply {
    Http {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
    /// Says nothing until the client goes away.
    Stall,
    HangUp,
    /// Repeats `chunk` until the client goes away.
    Endless {
        content_type: &'static str,
        chunk: String,
    },
}

impl Reply {
    pub fn status(status: u16, body: impl ToString) -> Self {
        Self::Http { status, headers: Vec::new(), body: body.to_string() }
    }

    pub fn json(body: Value) -> Self {
        Self::status(200, body).header("content-type", "application/json")
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        if let Self::Http { headers, .. } = &mut self {
            headers.push((name, value.to_string()));
        }
        self
    }
}

pub struct Web {
    pub origin: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Web {
    pub fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web = Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let shared = Arc::new((handler, web.requests.clone()));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || {
                    let request = read(&stream)?;
                    shared.1.lock().push(request.clone());
                    write(stream, shared.0(&request))
                });
            }
        });
        web
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }
}

fn read(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<_> = head.collect();
    let mut first = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(str::to_owned);
    let fields = head.iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> =
        fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let length = headers.get("content-length").map_or_default(|length| length.parse().unwrap());
    let text = io::read_to_string(reader.take(length))?;
    let json = serde_json::from_str(&text).unwrap_or_default();
    Ok(Request { method: first.next().unwrap(), path: first.next().unwrap(), headers, text, json })
}

fn write(mut stream: TcpStream, reply: Reply) -> io::Result<()> {
    match reply {
        Reply::Http { status, headers, body } => {
            let headers: String =
                headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            let head = format!(
                "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}",
                body.len()
            );
            stream.write_all(format!("{head}\r\n{headers}\r\n{body}").as_bytes())
        }
        Reply::Stall => stream.read(&mut [0]).map(drop),
        Reply::HangUp => Ok(()),
        Reply::Endless { content_type, chunk } => {
            write!(
                stream,
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: {content_type}\r\n\r\n"
            )?;
            loop {
                stream.write_all(chunk.as_bytes())?;
                thread::sleep(super::Duration::from_millis(1));
            }
        }
    }
}

/// An address at which nothing listens.
pub fn dead_origin() -> String {
    format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap())
}

pub struct Fetched {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub text: String,
}

impl Fetched {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text)
            .unwrap_or_else(|_| panic!("{}: {}", self.status, self.text))
    }

    #[track_caller]
    pub fn refuses(&self, status: u16, code: &str) {
        assert_eq!(
            (self.status, &self.json()["error"]["code"]),
            (status, &json!(code)),
            "{}",
            self.text
        );
    }
}

pub fn try_fetch(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> reqwest::Result<Fetched> {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(async {
        let client = reqwest::Client::builder().tls_certs_only([]).no_proxy();
        let client = client.redirect(reqwest::redirect::Policy::none()).build()?;
        let request = client.request(method.parse().unwrap(), url).body(body.to_owned());
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = request.send().await?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        Ok(Fetched { status, headers, text: response.text().await? })
    })
}

pub fn fetch(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Fetched {
    try_fetch(method, url, headers, body).unwrap()
}
