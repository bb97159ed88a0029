//! The report in Markdown.

use std::iter;

use clap::ValueEnum;

use super::{Line, Rival, lines};
use crate::contender::Contender;
use crate::markdown::{table, whole};
use crate::rounds::{Results, Role};
use crate::stats::{Ratio, quantile};

const ABSENT: &str = "–";

/// Tables of workcrew against its peers and against itself, and of everyone's medians.
pub fn tables(results: &[Results]) -> String {
    let lines = lines(results);
    let races: Vec<_> = lines.iter().filter(|line| line.is_race()).collect();
    [
        control(&lines).unwrap_or_default(),
        against_peers(&races),
        against_itself(&lines),
        medians(&races),
    ]
    .concat()
}

fn control(lines: &[Line]) -> Option<String> {
    let controls = lines.iter().filter_map(Line::control);
    let medians: Vec<_> = controls.map(|ratio| ratio.median).collect();
    (!medians.is_empty()).then(|| {
        let [least, median, most] = [0.0, 0.5, 1.0].map(|part| quantile(&medians, part));
        format!(
            "\nThe control is workcrew against an exact copy of itself, so its distance from 1x is \
             noise.\nOver all rows it reads {median:.2}x, and single rows read from {least:.2}x to \
             {most:.2}x.\n"
        )
    })
}

fn against_peers(races: &[&Line]) -> String {
    let row = |line: &&Line| {
        let mut cells = vec![line.name_in_race(), whole(line.median(Role::Subject)?)];
        cells.extend(Rival::ALL.map(|rival| duel(line, rival)));
        cells.push(control_cell(line));
        Some(cells)
    };
    table(
        "Median ns per task, then the peer's time over workcrew's, with its quartiles. Above 1x, \
         workcrew is faster.\nA task captures 64 bytes, and there are 1 submitter and 2 workers, \
         unless the row says otherwise.\nIn a row marked †, the peers run a plain task.",
        &[
            "Workload",
            "workcrew",
            "Best Rust peer",
            "JDK executor",
            "ForkJoinPool",
            "Control",
        ],
        races.iter().filter_map(row),
    )
}

fn against_itself(lines: &[Line]) -> String {
    let row = |line: &Line| {
        Some(vec![
            line.name.clone(),
            whole(line.median(Role::Subject)?),
            line.results.row.baseline?.name.into(),
            whole(line.median(Role::Baseline)?),
            ratio(line.ratio(Role::Subject, Role::Baseline)?),
            control_cell(line),
        ])
    };
    table(
        "What options cost in workcrew, in median ns per task.\n\
         Above 1x, the workload costs more than its baseline.",
        &[
            "Workload", "Cost", "Baseline", "Its cost", "Ratio", "Control",
        ],
        lines.iter().filter_map(row),
    )
}

fn medians(lines: &[&Line]) -> String {
    let median = |line: &Line, contender| match contender {
        Contender::Workcrew => line.median(Role::Subject),
        peer => line.median(Role::Peer(peer)),
    };
    let mut ran = Contender::value_variants().to_vec();
    ran.retain(|&one| lines.iter().any(|line| median(line, one).is_some()));
    let names = ran.iter().map(|one| one.name());
    let head: Vec<_> = iter::once("Workload".into()).chain(names).collect();
    let row = |line: &&Line| {
        let cells = (ran.iter()).map(|&one| median(line, one).map_or(ABSENT.into(), whole));
        iter::once(line.name_in_race()).chain(cells).collect()
    };
    table(
        "Every contender, in median ns per task.",
        &head,
        lines.iter().map(row),
    )
}

fn duel(line: &Line, rival: Rival) -> String {
    let Some(duel) = line.duel(rival) else {
        return ABSENT.into();
    };
    let who = if rival == Rival::Rust {
        duel.peer.name() + " "
    } else {
        String::new()
    };
    format!("{who}{}: {}", whole(duel.median), ratio(duel.ratio))
}

fn control_cell(line: &Line) -> String {
    (line.control()).map_or(ABSENT.into(), |ratio| format!("{:.2}x", ratio.median))
}

fn ratio(Ratio { low, median, high }: Ratio) -> String {
    format!("{median:.2}x ({low:.2}–{high:.2})")
}
