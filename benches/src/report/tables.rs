//! The report in Markdown.

use std::borrow::Borrow;
use std::iter;

use clap::ValueEnum;

use super::{Line, SHOWN, Verdict, lines};
use crate::contender::Contender;
use crate::goal::{Goal, Rival, Target};
use crate::rounds::Results;
use crate::stats::{Ratio, quantile};

const ABSENT: &str = "–";

/// Tables of workcrew against its peers, against itself and against limits, and of everyone's medians.
pub fn tables(results: &[Results]) -> String {
    let lines = lines(results);
    [
        against_peers(&lines),
        against_itself(&lines),
        against_limits(&lines),
        medians(&lines),
    ]
    .concat()
}

fn against_peers(lines: &[Line]) -> String {
    let row = |line: &Line| {
        let Goal::Peers(targets) = &line.results.row.goal else {
            return None;
        };
        let mut cells = vec![line.name.clone(), whole(line.median(Contender::Workcrew)?)];
        cells.extend(SHOWN.map(|rival| duel(line, rival)));
        let worst = targets.iter().map(|&target| line.verdict(target)).max();
        let wanted = targets
            .iter()
            .map(target)
            .reduce(|all, next| all + ", " + &next);
        cells.extend([wanted, worst.map(verdict)].map(|cell| cell.unwrap_or(ABSENT.into())));
        Some(cells)
    };
    table(
        "Median ns per task, then the peer's time over workcrew's: the median of the rounds' \
         ratios (and their quartiles).",
        &[
            "Workload",
            "workcrew",
            "Best Rust peer",
            "JDK executor",
            "ForkJoinPool",
            "Target",
            "Met",
        ],
        lines.iter().filter_map(row),
    )
}

fn against_itself(lines: &[Line]) -> String {
    let row = |line: &Line| {
        let Goal::Baseline { at_most, .. } = line.results.row.goal else {
            return None;
        };
        let (first, second) = (line.rounds(Contender::Workcrew)?, line.baseline_rounds()?);
        let cost = Ratio::per_round(&first, &second);
        let judge = |limit| Verdict::at_most(limit, cost.median);
        Some(vec![
            line.name.clone(),
            whole(quantile(&first, 0.5)),
            whole(quantile(&second, 0.5)),
            ratio(cost),
            at_most.map_or(ABSENT.into(), |limit| format!("at most {limit}x")),
            at_most.map(judge).map_or(ABSENT.into(), verdict),
        ])
    };
    table(
        "workcrew against itself: medians, in ns per task unless the row names another unit.",
        &[
            "Workload",
            "First",
            "Second",
            "First over second",
            "Target",
            "Met",
        ],
        lines.iter().filter_map(row),
    )
}

fn against_limits(lines: &[Line]) -> String {
    let ceiling = |line: &Line| match line.results.row.goal {
        Goal::Ceiling(limit) => Some(limit),
        _ => None,
    };
    let ran = who_ran(lines.iter().filter(|line| ceiling(line).is_some()));
    let row = |line: &Line| {
        let limit = ceiling(line)?;
        let mut cells = everyone(line, &ran, |count| format!("{count:.2}"));
        cells.push(format!("at most {limit}"));
        let ours = line.median(Contender::Workcrew);
        cells.push(verdict(
            ours.map_or(Verdict::Open, |ours| Verdict::at_most(limit, ours)),
        ));
        Some(cells)
    };
    let mut head = head_of(&ran);
    head.extend(["Target".into(), "Met".into()]);
    table("Median counts.", &head, lines.iter().filter_map(row))
}

fn medians(lines: &[Line]) -> String {
    let races = || lines.iter().filter(|line| line.is_race());
    let ran = who_ran(races());
    table(
        "Every contender, in median ns per task.",
        &head_of(&ran),
        races().map(|line| everyone(line, &ran, whole)),
    )
}

fn who_ran<'a>(lines: impl Iterator<Item = &'a Line<'a>> + Clone) -> Vec<Contender> {
    let mut ran = Contender::value_variants().to_vec();
    ran.retain(|&one| lines.clone().any(|line| line.rounds(one).is_some()));
    ran
}

fn head_of(contenders: &[Contender]) -> Vec<String> {
    let names = contenders.iter().map(|one| one.name());
    iter::once("Workload".into()).chain(names).collect()
}

fn everyone(line: &Line, contenders: &[Contender], show: fn(f64) -> String) -> Vec<String> {
    let cells = contenders
        .iter()
        .map(|&one| line.median(one).map_or(ABSENT.into(), show));
    iter::once(line.name.clone()).chain(cells).collect()
}

/// Nothing, if there are no rows.
fn table(
    caption: &str,
    head: &[impl Borrow<str>],
    rows: impl Iterator<Item = Vec<String>>,
) -> String {
    let body: String = rows
        .map(|cells| format!("| {} |\n", cells.join(" | ")))
        .collect();
    if body.is_empty() {
        return body;
    }
    format!(
        "\n{caption}\n\n| {} |\n|{}\n{body}",
        head.join(" | "),
        "---|".repeat(head.len())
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

fn target(target: &Target) -> String {
    let rival = match target.rival {
        Rival::Any => "the best".into(),
        Rival::Rust => "Rust".into(),
        Rival::Only(Contender::Jdk) => "JDK".into(),
        Rival::Only(Contender::ForkJoin) => "ForkJoin".into(),
        Rival::Only(peer) => peer.name(),
    };
    match target.at_least {
        1.0 => format!("ahead of {rival}"),
        lead @ 1.0.. => format!("{lead}x {rival}"),
        allowance => format!("within {:.0}% of {rival}", (1.0 / allowance - 1.0) * 100.0),
    }
}

fn verdict(verdict: Verdict) -> String {
    match verdict {
        Verdict::Met => "yes",
        Verdict::Open => "not all ran",
        Verdict::Missed => "**no**",
    }
    .into()
}

fn ratio(Ratio { low, median, high }: Ratio) -> String {
    format!("{median:.2}x ({low:.2}–{high:.2})")
}

fn whole(value: f64) -> String {
    let mut text = format!("{value:.0}");
    for comma in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(comma, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn thousands_are_grouped() {
        let texts = [61.4, 999.0, 999.6, 43_000.0, 1_234_567.0].map(super::whole);
        assert_eq!(texts, ["61", "999", "1,000", "43,000", "1,234,567"]);
    }
}
