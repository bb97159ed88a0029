//! What a program's tasks have done, and whether the executors kept their promises to them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Instant;

use workcrew::{RejectReason, TaskError};

use super::executors::{LaneKey, PERIOD};
use super::plan::{LanePlan, Program, Wait};

/// A task's place in the books.
pub type TaskId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Unstarted,
    Working,
    /// It is in a call that may lend its permits.
    Waiting,
    Returned,
    Dropped,
}

pub struct Record {
    pub parent: TaskId,
    pub home: usize,
    pub permits: Vec<LaneKey>,
    pub wait: Wait,
    pub phase: Phase,
    pub thread: String,
    /// It started while no other task of its key was under way, and so on no borrowed permit.
    pub took_its_turn: bool,
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            parent,
            home,
            wait,
            phase,
            thread,
            ..
        } = self;
        write!(
            f,
            "of task {parent}, on executor {home}: {wait:?}, {phase:?} {thread}"
        )
    }
}

pub struct Books {
    lanes: Vec<LanePlan>,
    may_shed: bool,
    begun: Instant,
    starts: BTreeMap<LaneKey, u32>,
    pub tasks: Vec<Record>,
    pub deadlocks: usize,
    pub faults: Vec<String>,
}

impl Books {
    pub fn new(program: &Program) -> Self {
        Self {
            lanes: program.lanes.clone(),
            may_shed: program.may_shed(),
            begun: Instant::now(),
            starts: BTreeMap::new(),
            tasks: Vec::new(),
            deadlocks: 0,
            faults: Vec::new(),
        }
    }

    pub fn is_over(&self) -> bool {
        (self.tasks.iter()).all(|task| matches!(task.phase, Phase::Returned | Phase::Dropped))
    }

    pub fn start(&mut self, id: TaskId) {
        self.check_order(id);
        for permit in self.tasks[id].permits.clone() {
            let earlier = self.starts.entry(permit).or_default();
            let periods = (self.lanes[permit.lane].rate).map_or(0, |rate| *earlier / rate as u32);
            *earlier += 1;
            if self.begun.elapsed() < PERIOD * periods {
                self.faults
                    .push(format!("task {id} broke the rate of {permit:?}"));
            }
        }
        self.tasks[id].thread = format!("{:?}", std::thread::current().id());
        self.work(id);
    }

    /// Notes that the task is using its permits, which therefore nobody can have borrowed.
    pub fn work(&mut self, id: TaskId) {
        self.tasks[id].phase = Phase::Working;
        for permit in &self.tasks[id].permits {
            let working = self.tasks.iter().filter(|it| it.phase == Phase::Working);
            let of_lane = working
                .flat_map(|it| &it.permits)
                .filter(|it| it.lane == permit.lane);
            let (in_all, of_key) = (of_lane.clone().count(), of_lane.filter(|&it| it == permit));
            let plan = &self.lanes[permit.lane];
            if of_key.count() > plan.limit || plan.total_limit.is_some_and(|it| in_all > it) {
                self.faults
                    .push(format!("task {id} broke a limit of {permit:?}"));
            }
        }
    }

    /// With a limit of 1, only a borrower may overtake what the same task submitted before it.
    fn check_order(&mut self, id: TaskId) {
        let task = &self.tasks[id];
        let Some(own) = task
            .permits
            .first()
            .filter(|it| self.lanes[it.lane].limit == 1)
        else {
            return;
        };
        let is_sibling = |it: &&Record| (it.parent, it.home) == (task.parent, task.home);
        if self.tasks[id..]
            .iter()
            .filter(is_sibling)
            .any(|it| it.took_its_turn)
        {
            self.faults
                .push(format!("task {id} was overtaken in {own:?}"));
        }
        // Under a total limit, the lender may be of another key.
        let has_total = self.lanes[own.lane].total_limit.is_some();
        let lends = |it: &LaneKey| it == own || has_total && it.lane == own.lane;
        let mut waiting = self.tasks.iter().filter(|it| it.phase == Phase::Waiting);
        self.tasks[id].took_its_turn = !waiting.any(|it| it.permits.iter().any(lends));
    }

    /// Checks what a wait for a child of `parent` gave.
    pub fn judge(&mut self, parent: TaskId, result: Result<TaskId, TaskError>) {
        let is_sound = match &result {
            Ok(child) => self.tasks[*child].phase == Phase::Returned,
            Err(TaskError::Deadlock) => {
                self.deadlocks += 1;
                true
            }
            Err(TaskError::Cancelled) => self.tasks[parent].wait == Wait::CancelFirst,
            Err(TaskError::Discarded | TaskError::Rejected(RejectReason::Saturated)) => {
                self.may_shed
            }
            Err(_) => false,
        };
        if !is_sound {
            self.faults
                .push(format!("task {parent} was given {result:?}"));
        }
    }

    /// Checks, after a wait for all of them, that none of the task's children is left.
    pub fn expect_children_ended(&mut self, parent: TaskId) {
        // A lane is idle as soon as its last task has been evicted, which a policy has yet to drop.
        if self.may_shed && self.tasks[parent].wait >= Wait::GroupIdle {
            return;
        }
        let mut children = self.tasks.iter().skip(1).filter(|it| it.parent == parent);
        if children.any(|it| !matches!(it.phase, Phase::Returned | Phase::Dropped)) {
            self.faults.push(format!(
                "task {parent} went on before its children had ended"
            ));
        }
    }

    /// Checks at the end that each task that never ran had a reason not to.
    pub fn expect_none_lost(&mut self) {
        for (id, task) in self.tasks.iter().enumerate() {
            let may_cancel = matches!(
                self.tasks[task.parent].wait,
                Wait::CancelFirst | Wait::InvokeAny
            );
            if task.phase == Phase::Dropped && !(may_cancel || self.may_shed || self.deadlocks > 0)
            {
                self.faults.push(format!("task {id} was lost"));
            }
        }
    }
}
