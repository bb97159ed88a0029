//! A script with the JDK's answer to each step.
//!
//! A line reads `submit 0 | threads 2 most 3 | DRRW`, with a letter for each task so far:
//! **W**aiting, **R**unning, **S**ignalled, **D**one, **P**anicked, **C**ancelled, **E**victed,
//! run by the ca**l**ler, **d**ropped on arrival, or **r**efused.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};

use crate::{Driver, Observation, Policy, Script, State};

/// A script, and what the JDK did with it.
#[derive(Debug)]
pub struct Transcript {
    script: Script,
    answers: Vec<String>,
}

impl Transcript {
    /// Reads the referee's output, in which a line that starts with `#` is a comment.
    pub fn parse_all(text: &str) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            if let Some((step, answer)) = line.split_once('|') {
                let last: &mut Self = all.last_mut().context("a step before any pool")?;
                last.script.steps.push(step.parse()?);
                last.answers.push(answer.trim().to_owned());
            } else {
                let (config, steps, answers) = (line.parse()?, Vec::new(), Vec::new());
                let script = Script { config, steps };
                all.push(Self { script, answers });
            }
        }
        Ok(all)
    }

    /// The number of steps.
    pub fn steps(&self) -> usize {
        self.answers.len()
    }

    /// Runs the script on workcrew, and fails at the first answer that is not the JDK's.
    pub fn replay(&self) -> Result<()> {
        let config = self.script.config;
        let mut driver = Driver::new(config);
        let mut story = format!("{config}\n");
        for (&step, theirs) in self.script.steps.iter().zip(&self.answers) {
            let ours = answer(driver.perform(step), config.policy);
            ensure!(
                ours == *theirs,
                "workcrew and the JDK differ:\n{story}{step}\n  JDK:      {theirs}\n  workcrew: {ours}"
            );
            writeln!(story, "{:<12} | {ours}", step.to_string())?;
        }
        Ok(())
    }
}

fn answer(seen: &Observation, policy: Policy) -> String {
    let tasks: String = seen.tasks.iter().map(|&s| letter(s, policy)).collect();
    let (threads, most) = (seen.threads, seen.largest_threads);
    let mut answer = format!("threads {threads} most {most} | {tasks}");
    if !seen.returned.is_empty() {
        answer += &format!(" returned {:?}", seen.returned);
    }
    if seen.terminated {
        answer += " terminated";
    }
    answer.trim().to_owned()
}

fn letter(state: State, policy: Policy) -> char {
    match state {
        State::Blocked => 'B',
        State::Waiting => 'W',
        State::Running => 'R',
        State::Signalled => 'S',
        State::Completed => 'D',
        State::Panicked => 'P',
        State::Cancelled => 'C',
        State::Evicted => 'E',
        State::RanOnCaller => 'l',
        State::Dropped => 'd',
        // The one difference that is allowed for: the JDK's other policies drop such a task.
        State::RefusedAsShutDown if policy != Policy::Abort => 'd',
        State::RefusedAsFull | State::RefusedAsShutDown => 'r',
    }
}
