//! Turns a hang or a panic on any thread into a failed run that says where it was.

use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{panic, process, thread};

/// How long one piece of watched work may take. Each is sized to take under a second.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Watched {
    what: Arc<str>,
    state: Arc<dyn Fn() -> String + Send + Sync>,
    since: Instant,
}

static WATCHED: Mutex<Option<Watched>> = Mutex::new(None);

/// Starts the watchdog's thread, and makes a panic that reaches the hook fatal.
pub fn install() {
    let print_panic = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        // That is how a scope reports a deadlock, which the random programs judge for themselves.
        if (info.payload().downcast_ref::<&str>()).is_some_and(|it| it.starts_with("deadlock")) {
            return;
        }
        print_panic(info);
        fail("the panic above");
    }));
    thread::spawn(|| {
        loop {
            thread::sleep(Duration::from_secs(1));
            if watched().is_some_and(|work| work.since.elapsed() > PATIENCE) {
                fail(&format!("hung for {PATIENCE:?}"));
            }
        }
    });
}

/// Starts the clock on a piece of work. A failure prints `what`, and the result of `state`.
pub fn watch(what: &str, state: impl Fn() -> String + Send + Sync + 'static) {
    *WATCHED.lock().unwrap() = Some(Watched {
        what: what.into(),
        state: Arc::new(state),
        since: Instant::now(),
    });
}

/// Waits for a condition that nothing announces. The watchdog bounds the wait.
pub fn poll_until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        thread::sleep(Duration::from_micros(100));
    }
}

fn watched() -> Option<Watched> {
    WATCHED.lock().unwrap().clone()
}

fn fail(why: &str) -> ! {
    eprintln!("FAILED: {why}");
    if let Some(Watched { what, state, .. }) = watched() {
        eprintln!("during {what}");
        // Asked on another thread, since a broken executor may never answer.
        let (answer, answered) = mpsc::channel();
        thread::spawn(move || answer.send(state()));
        match answered.recv_timeout(Duration::from_secs(5)) {
            Ok(state) => eprintln!("{state}"),
            Err(_) => eprintln!("the executor did not report its state"),
        }
    }
    process::exit(1)
}
