//! Second sockets, through which a sandbox can send requests with some grants and do nothing else.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use atomic_write_file::AtomicWriteFile;
use broker_proto::{ApiError, ErrorCode, Share, ShareRequest};
use futures_util::future::join_all;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, oneshot};
use tokio::task::JoinHandle;

use crate::access::Access;
use crate::grant::{Lookup, Registry};
use crate::platform::{Audience, Listener};
use crate::task;

const MAX_SHARES: usize = 64;
const VERSION: u32 = 1;

pub(crate) struct Shares {
    home: PathBuf,
    file: PathBuf,
    registry: Arc<Registry>,
    /// An error when the file could not be read, and so must not be overwritten.
    all: Mutex<Result<Vec<Entry>, String>>,
}

/// An open socket that somebody has to answer on.
pub(crate) struct SharedSocket {
    pub(crate) listener: Listener,
    pub(crate) access: Access,
    /// Who may connect besides the owner.
    pub(crate) uids: Vec<u32>,
    pub(crate) ended: oneshot::Receiver<()>,
}

/// Starts the task that answers on a socket.
type Serve<'a> = &'a (dyn Fn(SharedSocket) -> JoinHandle<()> + Sync);

/// `shares.json`.
#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    shares: Vec<Terms>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Terms {
    socket: String,
    /// Ids, so that a grant which later takes one of their names is not shared.
    grants: Vec<String>,
    uids: Vec<u32>,
}

struct Entry {
    socket: String,
    grants: Arc<RwLock<Vec<String>>>,
    uids: Vec<u32>,
    server: io::Result<Serving>,
}

struct Serving {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Shares {
    pub(crate) fn new(home: &Path, registry: Arc<Registry>) -> Self {
        Self {
            home: home.to_owned(),
            file: home.join("shares.json"),
            registry,
            all: Mutex::new(Ok(Vec::new())),
        }
    }

    /// Opens the sockets that the last daemon had.
    pub(crate) async fn restore(&self, serve: Serve<'_>) {
        let mut all = self.all.lock().await;
        let stored = match std::fs::read(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return,
            bytes => bytes.and_then(|bytes| Ok(serde_json::from_slice::<Stored>(&bytes)?)),
        };
        *all = match stored {
            Ok(stored) if stored.version > VERSION => {
                Err("it comes from a newer version of oauth-broker".into())
            }
            Ok(stored) => {
                let opened = stored.shares.into_iter().map(|terms| Entry::open(terms, serve));
                Ok(join_all(opened).await)
            }
            Err(error) => Err(error.to_string()),
        };
    }

    /// Replaces any share at the same path. A failure leaves that one as it was.
    pub(crate) async fn open(
        &self,
        request: ShareRequest,
        serve: Serve<'_>,
    ) -> Result<Share, ApiError> {
        let bad = |message: &str| ApiError::new(ErrorCode::BadRequest, message);
        let path: PathBuf = Path::new(&request.socket).components().collect();
        if !path.is_absolute() || path.starts_with(&self.home) {
            return Err(bad("a share needs an absolute path outside the broker's own folder"));
        }
        let mut grants = BTreeSet::new();
        for target in &request.targets {
            grants.insert(self.registry.require(target, Lookup::Exact).await?.id.clone());
        }
        let socket = path.display().to_string();
        let terms = Terms {
            socket: socket.clone(),
            grants: grants.into_iter().collect(),
            uids: request.uids,
        };

        let mut all = self.all.lock().await;
        let all = all.as_mut().map_err(|cause| self.failed(cause))?;
        let replaced = close(all, &socket).await;
        if all.len() >= MAX_SHARES {
            let error = bad(&format!("there are {MAX_SHARES} shares already"));
            return Err(error.with_hint("end one with `brokerctl share --end`"));
        }
        let entry = Entry::open(terms, serve).await;
        let status = entry.status(&self.registry);
        all.push(entry);
        let result = match &status.problem {
            Some(cause) => Err(bad(&format!("no socket can be opened at {socket}: {cause}"))),
            None => self.save(all).await,
        };
        if result.is_err() {
            close(all, &socket).await;
            if let Some(terms) = replaced {
                all.push(Entry::open(terms, serve).await);
            }
        }
        result.map(|()| status)
    }

    pub(crate) async fn end(&self, socket: &str) -> Result<(), ApiError> {
        let mut all = self.all.lock().await;
        let all = all.as_mut().map_err(|cause| self.failed(cause))?;
        if close(all, socket).await.is_none() {
            return Err(ApiError::new(
                ErrorCode::NotFound,
                format_args!("nothing is shared at {socket}"),
            )
            .with_hint("`brokerctl status` lists the shares"));
        }
        self.save(all).await
    }

    /// Takes a forgotten grant out of every share, so that a later login to its URL is not shared.
    pub(crate) async fn withdraw(&self, grant_id: &str) {
        let mut all = self.all.lock().await;
        let Ok(all) = &mut *all else { return };
        let mut was_shared = false;
        for entry in all.iter() {
            let mut grants = entry.grants.write();
            was_shared |= grants.iter().any(|id| id == grant_id);
            grants.retain(|id| id != grant_id);
        }
        if was_shared && let Err(error) = self.save(all).await {
            tracing::warn!(%error, "a forgotten grant is still listed as shared");
        }
    }

    pub(crate) async fn status(&self) -> Vec<Share> {
        match &*self.all.lock().await {
            Ok(all) => all.iter().map(|entry| entry.status(&self.registry)).collect(),
            Err(cause) => vec![Share {
                socket: self.file.display().to_string(),
                grants: Vec::new(),
                uids: Vec::new(),
                problem: Some(cause.clone()),
            }],
        }
    }

    async fn save(&self, all: &[Entry]) -> Result<(), ApiError> {
        let stored = Stored { version: VERSION, shares: all.iter().map(Entry::terms).collect() };
        let path = self.file.clone();
        let written = task::blocking(move || {
            let mut file = AtomicWriteFile::open(path)?;
            file.write_all(&serde_json::to_vec_pretty(&stored)?)?;
            file.commit()
        });
        written.await.map_err(|error| self.failed(&error))
    }

    fn failed(&self, cause: &dyn std::fmt::Display) -> ApiError {
        ApiError::new(
            ErrorCode::VaultFailed,
            format_args!("{} cannot be used: {cause}", self.file.display()),
        )
        .with_hint("check the disk; or remove the file, restart the daemon and share again")
    }
}

impl Entry {
    async fn open(Terms { socket, grants, uids }: Terms, serve: Serve<'_>) -> Self {
        let grants = Arc::new(RwLock::new(grants));
        let audience = if uids.is_empty() { Audience::Owner } else { Audience::Anyone };
        let server = Listener::shared(Path::new(&socket), audience).await.map(|listener| {
            let (access, (stop, ended)) = (Access::Shared(grants.clone()), oneshot::channel());
            let task = serve(SharedSocket { listener, access, uids: uids.clone(), ended });
            Serving { stop, task }
        });
        Self { socket, grants, uids, server }
    }

    fn terms(&self) -> Terms {
        Terms {
            socket: self.socket.clone(),
            grants: self.grants.read().clone(),
            uids: self.uids.clone(),
        }
    }

    fn status(&self, registry: &Registry) -> Share {
        let grants = Access::Shared(self.grants.clone())
            .grants(registry)
            .iter()
            .map(|grant| grant.terms().name.clone())
            .collect();
        Share {
            socket: self.socket.clone(),
            grants,
            uids: self.uids.clone(),
            problem: self.server.as_ref().err().map(ToString::to_string),
        }
    }
}

/// Closes the socket at this path and cuts its connections. Returns what it shared.
async fn close(all: &mut Vec<Entry>, socket: &str) -> Option<Terms> {
    let at = all.iter().position(|entry| Path::new(&entry.socket) == Path::new(socket))?;
    let entry = all.remove(at);
    let terms = entry.terms();
    if let Ok(Serving { stop, task }) = entry.server {
        let _ = stop.send(());
        let _ = task.await;
    }
    Some(terms)
}
