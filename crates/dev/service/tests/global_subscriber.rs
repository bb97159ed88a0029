//! A program with only a global subscriber. This is a process of its own, because a subscriber
//! that any thread sets for itself changes how `tracing` looks one up on every thread.

use tracing::{Event, Span, info, info_span};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::{Layer, Registry};
use workcrew_testkit::prelude::*;

/// Records the current span of each event, as a layer that adds trace ids to log lines asks for it.
struct CurrentSpans(Log<Option<&'static str>>);

impl Layer<Registry> for CurrentSpans {
    fn on_event(&self, _: &Event<'_>, _: Context<'_, Registry>) {
        let name = Span::current().metadata().map(|span| span.name());
        self.0.push(name);
    }
}

#[test]
fn a_layer_sees_the_current_span_on_every_thread_while_a_task_runs() {
    let seen = Log::new();
    let subscriber = Registry::default().with(CurrentSpans(seen.clone()));
    tracing::subscriber::set_global_default(subscriber).unwrap();
    on_each_executor(1, move |pool| {
        let (earlier, gate) = (seen.events().len(), Gate::default());
        let task = with!(gate => move || {
            info!("on the worker");
            gate.pass();
        });
        info_span!("task").in_scope(|| pool.execute(task)).unwrap();
        gate.started.wait_for(1);
        info_span!("bystander").in_scope(|| info!("on another thread"));
        gate.open();
        assert_eq!(seen.events()[earlier..], [Some("task"), Some("bystander")]);
    });
}
