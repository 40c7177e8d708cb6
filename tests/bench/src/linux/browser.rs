//! Stands in for the browser and the consent page at once.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use url::{Position, Url};

/// Under this name the program is a browser.
pub(super) const NAME: &str = "xdg-open";

/// Takes a code straight to the callback of an authorization URL, always on loopback.
pub(super) fn approve(url: &str) {
    let query: HashMap<_, _> = Url::parse(url).unwrap().query_pairs().into_owned().collect();
    let mut callback = Url::parse(&query["redirect_uri"]).unwrap();
    callback
        .query_pairs_mut()
        .append_pair("code", "approved")
        .append_pair("state", &query["state"]);
    let (path, host) = (&callback[Position::BeforePath..], callback.authority());
    let request = format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, callback.port().unwrap())).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    let _ = stream.read_to_end(&mut Vec::new());
}
