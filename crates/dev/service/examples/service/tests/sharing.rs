//! What each tenant gets when there is not enough for all.

use workcrew::ManualExecutor;

use super::*;

fn hash_for(tenant: &str, address: SocketAddr) -> StatusCode {
    let request = client().post(format!("http://{address}/hash"));
    request
        .header("tenant", tenant)
        .send("pw")
        .unwrap()
        .status()
}

#[test]
fn a_paying_tenant_gets_three_times_the_share_of_a_free_one() {
    let (manual, served) = (ManualExecutor::new(), Log::new());
    let tenants = tenants::lanes(manual.clone(), 1, HOUR).unwrap();
    for tenant in ["free", "paying"] {
        let request = with!(served => move || served.push(tenant));
        tenants.key(tenant).execute_all(vec![request; 20]).unwrap();
    }
    manual.run_until_idle();
    let first = &served.events()[..16];
    assert_eq!(first.iter().filter(|&&it| it == "paying").count(), 12);
}

#[test]
fn a_tenant_whose_requests_wait_too_long_is_turned_away_alone() {
    let limits = Limits {
        target_wait: MOMENT,
        ..UNHURRIED
    };
    Running::with_limits(limits, |service| {
        let address = service.address;
        let accept = |tenant| {
            let before = service.tenants.stats().accepted;
            let request = thread::spawn(move || hash_for(tenant, address));
            wait_until("an accepted request", || {
                service.tenants.stats().accepted > before
            });
            request
        };
        let mut requests = Vec::new();
        for running in 1..=THREADS {
            requests.push(accept("free"));
            wait_until("its start", || service.tenants.stats().active == running);
        }
        requests.push(accept("free"));
        thread::sleep(2 * MOMENT);
        assert_eq!(hash_for("free", address), StatusCode::SERVICE_UNAVAILABLE);
        requests.push(accept("paying"));

        service.release.open();
        assert_eq!(answers(requests), [StatusCode::OK; THREADS + 2]);
    });
}

#[test]
fn an_unknown_tenant_is_refused() {
    Running::during(|service| {
        assert_eq!(hash_for("gold", service.address), StatusCode::FORBIDDEN);
        assert_eq!(service.tenants.stats().accepted, 0);
    });
}
