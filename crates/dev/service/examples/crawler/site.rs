//! A site to crawl. Each host is a port on loopback, and each page is a list of links, one a line.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::http::{StatusCode, Uri};
use axum::{Router, extract::Path, routing::get};
use tokio::net::TcpListener;

pub const HOSTS: usize = 3;
/// The pages of each host that can be fetched, numbered from 0.
pub const PAGES: usize = 40;
/// Each host also has a page that is always busy, and a link to one that does not exist.
pub const BUSY: usize = PAGES;
pub const MISSING: usize = PAGES + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub host: usize,
    pub page: usize,
}

impl Request {
    /// Whether the page is busy the first time that it is asked for.
    pub fn fails_once(self) -> bool {
        self.page % 10 == 9
    }
}

/// Serves until the runtime ends, and gives the first page. `observe` sees each request, and may
/// block to delay the answer.
pub async fn start(observe: impl Fn(Request) + Clone + Send + Sync + 'static) -> Result<Uri> {
    let (mut listeners, mut addresses) = (Vec::new(), Vec::new());
    for _ in 0..HOSTS {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        addresses.push(listener.local_addr()?);
        listeners.push(listener);
    }
    let home = format!("http://{}/0", addresses[0]).parse()?;
    let site = Arc::new(Site {
        addresses,
        seen: Mutex::default(),
    });
    for (host, listener) in listeners.into_iter().enumerate() {
        let (site, observe) = (site.clone(), observe.clone());
        let page = move |Path(page)| async move {
            tokio::task::block_in_place(|| observe(Request { host, page }));
            site.answer(Request { host, page })
        };
        let routes = Router::new().route("/{page}", get(page));
        tokio::spawn(axum::serve(listener, routes).into_future());
    }
    Ok(home)
}

struct Site {
    addresses: Vec<SocketAddr>,
    seen: Mutex<HashSet<Request>>,
}

impl Site {
    fn answer(&self, request: Request) -> Result<String, StatusCode> {
        let is_first = self.seen.lock().unwrap().insert(request);
        let link = |host: usize, page| format!("http://{}/{page}\n", self.addresses[host]);
        match request.page {
            // A host's first page lists its others, and every page links to the next host.
            0 => Ok(link((request.host + 1) % HOSTS, 0)
                + &String::from_iter((1..=MISSING).map(|page| link(request.host, page)))),
            BUSY => Err(StatusCode::SERVICE_UNAVAILABLE),
            MISSING.. => Err(StatusCode::NOT_FOUND),
            _ if is_first && request.fails_once() => Err(StatusCode::SERVICE_UNAVAILABLE),
            page => Ok(link((request.host + 1) % HOSTS, page)),
        }
    }
}
