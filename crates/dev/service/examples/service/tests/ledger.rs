//! The accounts' routes, and what they leave on disk.

use rusqlite::Connection;

use super::*;
use crate::accounts::WAITING_PER_ACCOUNT;

const ENDLESS: &str = "/accounts/a/forecast/4000000000";

#[derive(Debug, PartialEq)]
pub struct Answer {
    status: StatusCode,
    body: String,
}

pub fn ok(balance: impl std::fmt::Display) -> Answer {
    Answer {
        status: StatusCode::OK,
        body: format!("{balance}\n"),
    }
}

fn post(address: SocketAddr, account: &str, amount: &str) -> Answer {
    let request = client().post(format!("http://{address}/accounts/{account}"));
    let mut response = request.send(amount).unwrap();
    Answer {
        status: response.status(),
        body: response.body_mut().read_to_string().unwrap(),
    }
}

impl Running {
    /// Posts from a thread of its own, and returns once the service has accepted the request.
    pub fn enqueue(&self, account: &'static str, amount: &'static str) -> JoinHandle<Answer> {
        let (address, before) = (self.address, self.lanes.stats().accepted);
        let request = thread::spawn(move || post(address, account, amount));
        wait_until("an accepted request", || {
            self.lanes.stats().accepted > before
        });
        request
    }
}

pub fn amounts_on_disk(folder: &TempDir) -> Vec<i64> {
    let connection = Connection::open(folder.path().join(DATABASE)).unwrap();
    let mut all = connection
        .prepare("SELECT amount FROM entries ORDER BY rowid")
        .unwrap();
    let amounts = all.query_map([], |row| row.get(0)).unwrap();
    amounts.map(Result::unwrap).collect()
}

#[test]
fn an_account_takes_its_operations_in_order() {
    Running::during(|service| {
        let requests = ["10", "-7", "-7", "5", "-8"].map(|amount| service.enqueue("a", amount));
        service.release.open();
        let short = Answer {
            status: StatusCode::CONFLICT,
            body: "the account is 4 short\n".into(),
        };
        let answers = requests.map(|request| request.join().unwrap());
        assert_eq!(answers, [ok(10), ok(3), short, ok(8), ok(0)]);
        assert_eq!(amounts_on_disk(&service.folder), [10, -7, 5, -8]);
    });
}

#[test]
fn a_flooded_account_is_turned_away_while_another_gets_a_thread() {
    Running::during(|service| {
        let flood = Vec::from_iter((0..=WAITING_PER_ACCOUNT).map(|_| service.enqueue("a", "1")));
        let refused = post(service.address, "a", "1");
        assert_eq!(refused.status, StatusCode::SERVICE_UNAVAILABLE);
        let quiet = service.enqueue("b", "7");
        wait_until("the other account's task", || {
            service.lanes.dump().to_string().contains("add to b")
        });

        service.release.open();
        assert_eq!(quiet.join().unwrap(), ok(7));
        for (request, balance) in flood.into_iter().zip(1..) {
            assert_eq!(request.join().unwrap(), ok(balance));
        }
    });
}

#[test]
fn a_bad_amount_is_named_and_changes_nothing() {
    Running::during(|service| {
        service.release.open();
        for amount in ["", "ten", "1.5", "1,000", "99999999999"] {
            let Answer { status, body } = post(service.address, "a", amount);
            assert_eq!(status, StatusCode::BAD_REQUEST);
            assert!(body.contains(&format!("{amount:?}")), "{body}");
        }
        assert_eq!(post(service.address, "a", " +10000\r\n"), ok(10000));
        assert_eq!(service.page("/accounts/a"), "10000\n");
        assert_eq!(service.page("/accounts/a/forecast/2"), "10002.00\n");
    });
}

#[test]
fn the_time_limit_interrupts_a_query() {
    let limits = Limits {
        time_limit: MOMENT,
        ..UNHURRIED
    };
    Running::with_limits(limits, |service| {
        service.release.open();
        let response = client()
            .get(format!("http://{}{ENDLESS}", service.address))
            .call();
        let mut response = response.unwrap();
        assert_eq!(response.status(), StatusCode::GATEWAY_TIMEOUT);
        let body = response.body_mut().read_to_string().unwrap();
        assert!(body.contains("interrupted"), "{body}");
    });
}

#[test]
fn a_query_stops_when_its_client_goes_and_the_account_carries_on() {
    Running::during(|service| {
        service.release.open();
        let mut impatient = TcpStream::connect(service.address).unwrap();
        write!(impatient, "GET {ENDLESS} HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
        wait_until("a running query", || {
            service.lanes.dump().to_string().contains("forecast a")
        });
        let next = service.enqueue("a", "5");
        drop(impatient);
        assert_eq!(next.join().unwrap(), ok(5));
    });
}

#[test]
fn one_worker_serves_others_while_a_large_statement_waits_for_its_client() {
    const ENTRIES: i64 = 100_000;
    const FILL: &str = "
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
        INSERT INTO entries SELECT 'a', 1000000000 + n FROM numbers";
    Running::during(|service| {
        let one_worker = toml::from_str("core_threads = 1\nmax_threads = 1").unwrap();
        service.pool.reconfigure(&one_worker).unwrap();
        let file = Connection::open(service.folder.path().join(DATABASE)).unwrap();
        file.execute(FILL, [ENTRIES]).unwrap();
        service.release.open();

        let url = format!("http://{}/accounts/a/statement", service.address);
        let mut slow = client().get(url).call().unwrap();
        wait_until("a stream that stands still", || {
            let before = service.pool.stats();
            workcrew_testkit::linger();
            before.completed > 0 && before.active == 0 && service.pool.stats() == before
        });
        assert_eq!(post(service.address, "b", "7"), ok(7));
        // This entry is in the statement only if the query has not run ahead to its end.
        assert_eq!(post(service.address, "a", "5").status, StatusCode::OK);

        let statement = slow.body_mut().read_to_string().unwrap();
        let filled = (1..=ENTRIES).map(|n| format!("{n},{}", 1_000_000_000 + n));
        assert!(
            statement
                .lines()
                .eq(filled.chain([format!("{},5", ENTRIES + 2)]))
        );
        assert_eq!(service.pool.stats().largest_threads, 1);
    });
}
