//! The service under load, over real sockets on loopback.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::thread::{self, JoinHandle};

use argon2::{Params, PasswordVerifier, password_hash::phc::PasswordHash};
use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio::sync::oneshot;
use workcrew::KeyedLanes;
use workcrew_service::Scrape;
use workcrew_testkit::{Counter, HOUR, Latch, Log, MOMENT, wait_until, watchdog, with};

use super::*;

mod ledger;
mod settings;
mod sharing;

const THREADS: usize = 2;
const CAPACITY: usize = tenants::WAITING_PER_TENANT;

#[derive(Clone, Copy)]
struct Limits {
    time_limit: Duration,
    target_wait: Duration,
}

const UNHURRIED: Limits = Limits {
    time_limit: HOUR,
    target_wait: HOUR,
};

/// A service whose workers are held before each task until `release` opens.
struct Running {
    address: SocketAddr,
    pool: Arc<ThreadPoolExecutor>,
    tenants: Tenants,
    lanes: KeyedLanes<String>,
    folder: TempDir,
    release: Latch,
    log: Log<String>,
    server: JoinHandle<Result<()>>,
}

impl Running {
    fn until<F>(limits: Limits, stop: impl FnOnce() -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (recorder, release) = (PrometheusBuilder::new().build_recorder(), Latch::new());
        let (held, log) = (release.clone(), Log::new());
        let builder = pool::defaults(with!(log => move |line| log.push(line)))
            .unwrap()
            .core_threads(THREADS)
            .before_execute(move |_| held.wait());
        let pool = builder.build().unwrap();
        let tenants = || tenants::lanes(pool.spawner(), THREADS, limits.target_wait);
        let folder = TempDir::new().unwrap();
        let service = Service {
            tenants: metrics::with_local_recorder(&recorder, tenants).unwrap(),
            accounts: Accounts::open(&pool, folder.path().join(DATABASE), limits.time_limit)
                .unwrap(),
            pool: Arc::new(pool),
            hasher: Params::new(256, 1, 1, None).unwrap().into(),
            metrics: recorder.handle(),
        };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        // A small buffer lets a client that does not read hold the service back early.
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_send_buffer_size(16 << 10).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = runtime.block_on(async { socket.listen(1024) }).unwrap();
        let stop = (runtime.enter(), stop()).1;
        Self {
            address: listener.local_addr().unwrap(),
            pool: service.pool.clone(),
            tenants: service.tenants.clone(),
            lanes: service.accounts.lanes.clone(),
            folder,
            release,
            log,
            server: thread::spawn(move || runtime.block_on(service.serve(listener, stop))),
        }
    }

    /// Runs `test` on a service, and then stops it.
    fn during(test: impl FnOnce(&Self) + Send + 'static) {
        Self::with_limits(UNHURRIED, test);
    }

    fn with_limits(limits: Limits, test: impl FnOnce(&Self) + Send + 'static) {
        watchdog(move || {
            let (stop, stopped) = oneshot::channel::<()>();
            let running = Self::until(limits, || async { _ = stopped.await });
            test(&running);
            drop(stop);
            running.server.join().unwrap().unwrap();
        });
    }

    /// Sends a request from a thread of its own, and counts its answer.
    fn request(&self, answered: &Counter) -> JoinHandle<StatusCode> {
        let (address, answered) = (self.address, answered.clone());
        thread::spawn(move || {
            let status = hash_at(&client(), address);
            answered.add();
            status
        })
    }

    /// Sends just enough requests to take the last thread and to fill the line behind it.
    #[cfg(unix)]
    fn fill(&self) -> Vec<JoinHandle<StatusCode>> {
        let requests = (1..THREADS + CAPACITY).map(|_| self.request(&Counter::new()));
        let requests = requests.collect();
        wait_until("every request", || {
            self.tenants.stats().accepted == (THREADS + CAPACITY - 1) as u64
        });
        requests
    }

    fn scrape(&self) -> Scrape {
        Scrape(self.page("/metrics"))
    }

    fn page(&self, path: &str) -> String {
        let page = client().get(format!("http://{}{path}", self.address));
        page.call().unwrap().body_mut().read_to_string().unwrap()
    }
}

fn client() -> ureq::Agent {
    let config = ureq::Agent::config_builder();
    let config = config.proxy(None).http_status_as_error(false);
    config.build().into()
}

/// Asks for a hash, and checks any that comes.
fn hash_at(client: &ureq::Agent, address: SocketAddr) -> StatusCode {
    let request = client.post(format!("http://{address}/hash"));
    let mut response = request.send("hunter2").unwrap();
    let body = response.body_mut().read_to_string().unwrap();
    if response.status() == StatusCode::OK {
        let hash = PasswordHash::new(body.trim_end()).unwrap();
        let verified = Argon2::default().verify_password(b"hunter2", &hash);
        verified.expect("the hash of the password that was sent");
    }
    response.status()
}

fn count(statuses: &[StatusCode], wanted: StatusCode) -> usize {
    statuses.iter().filter(|&&status| status == wanted).count()
}

fn answers(requests: Vec<JoinHandle<StatusCode>>) -> Vec<StatusCode> {
    let answers = requests.into_iter().map(|request| request.join().unwrap());
    answers.collect()
}

#[test]
fn a_burst_beyond_the_bound_is_turned_away_at_once() {
    Running::during(|service| {
        let (burst, taken, answered) = (2 * CAPACITY, THREADS + CAPACITY, Counter::new());
        let requests = (0..burst).map(|_| service.request(&answered)).collect();
        answered.wait_for(burst - taken);
        wait_until("the metrics of a full pool", || {
            let page = service.scrape();
            page.get(r#"executor_active{name="tenants"}"#) == Some(THREADS as f64)
                && page.get(r#"executor_queued{name="tenants"}"#) == Some(CAPACITY as f64)
        });

        service.release.open();
        let statuses = answers(requests);
        assert_eq!(count(&statuses, StatusCode::OK), taken);
        assert_eq!(
            count(&statuses, StatusCode::SERVICE_UNAVAILABLE),
            burst - taken
        );
    });
}

#[test]
fn under_overload_every_request_is_answered_and_counted() {
    Running::during(|service| {
        let (clients, each, address) = (2 * CAPACITY, 5, service.address);
        let load = move || {
            let client = client();
            Vec::from_iter((0..each).map(|_| hash_at(&client, address)))
        };
        let load: Vec<_> = (0..clients).map(|_| thread::spawn(load)).collect();
        wait_until("the first refusal", || service.tenants.stats().rejected > 0);
        service.release.open();
        wait_until("every answer", || {
            let stats = service.tenants.stats();
            assert!(stats.queued + stats.active <= THREADS + CAPACITY, "{stats}");
            assert!(stats.active <= THREADS, "{stats}");
            load.iter().all(JoinHandle::is_finished)
        });

        let statuses = load.into_iter().flat_map(|client| client.join().unwrap());
        let statuses: Vec<_> = statuses.collect();
        let served = count(&statuses, StatusCode::OK);
        let refused = count(&statuses, StatusCode::SERVICE_UNAVAILABLE);
        assert_eq!(served + refused, clients * each);

        let stats = service.tenants.stats();
        assert_eq!(stats.accepted, served as u64);
        assert_eq!(stats.completed, served as u64);
        assert_eq!(stats.rejected, refused as u64);
        let page = service.scrape();
        for (series, expected) in [
            (r#"executor_completed{name="tenants"}"#, served),
            (r#"executor_count{name="tenants"}"#, served),
            (r#"executor_idle_count{name="tenants"}"#, served),
            (
                r#"executor_rejected{name="tenants",reason="saturated"}"#,
                refused,
            ),
            (r#"executor_active{name="tenants"}"#, 0),
            (r#"executor_queued{name="tenants"}"#, 0),
        ] {
            assert_eq!(page.get(series), Some(expected as f64), "{series}");
        }
    });
}

#[test]
fn work_is_cancelled_when_its_client_goes() {
    Running::during(|service| {
        let ahead = (0..THREADS).map(|_| service.request(&Counter::new()));
        let ahead = ahead.collect();
        wait_until("busy workers", || service.pool.stats().active == THREADS);

        let mut impatient = TcpStream::connect(service.address).unwrap();
        let request = b"POST /hash HTTP/1.1\r\nHost: test\r\nContent-Length: 2\r\n\r\npw";
        impatient.write_all(request).unwrap();
        wait_until("a queued task", || service.tenants.stats().queued == 1);
        drop(impatient);
        wait_until("its cancellation", || {
            service.tenants.stats().cancelled == 1
        });

        service.release.open();
        assert_eq!(answers(ahead), [StatusCode::OK; THREADS]);
        let stats = service.tenants.stats();
        assert_eq!((stats.queued, stats.completed), (0, THREADS as u64));
    });
}

#[test]
fn a_stuck_request_is_in_the_dump_and_in_the_log() {
    Running::during(|service| {
        let stuck = service.request(&Counter::new());
        wait_until("a line in the log", || !service.log.events().is_empty());
        for table in [&service.log.events()[0], &service.page("/dump")] {
            let is_it = |row: &str| row.starts_with("service-") && row.contains("hash for free");
            assert!(
                table
                    .lines()
                    .any(|row| is_it(row) && row.ends_with("tenants")),
                "{table}"
            );
        }
        service.release.open();
        assert_eq!(stuck.join().unwrap(), StatusCode::OK);
    });
}

#[cfg(unix)]
#[test]
fn sigterm_drains_the_accepted_requests() {
    use nix::sys::signal::{Signal, raise};
    watchdog(|| {
        let service = Running::until(UNHURRIED, || stop_signal().unwrap());
        let writes = ["1", "2", "3"].map(|amount| service.enqueue("a", amount));
        let requests = service.fill();
        raise(Signal::SIGTERM).unwrap();
        wait_until("a closed port", || {
            TcpStream::connect(service.address).is_err()
        });
        assert!(!service.server.is_finished());

        service.release.open();
        assert_eq!(answers(requests), [StatusCode::OK; THREADS + CAPACITY - 1]);
        let acknowledged = writes.map(|write| write.join().unwrap());
        assert_eq!(acknowledged, [1, 3, 6].map(ledger::ok));
        service.server.join().unwrap().unwrap();
        assert!(service.pool.is_terminated());
        assert_eq!(ledger::amounts_on_disk(&service.folder), [1, 2, 3]);
    });
}
