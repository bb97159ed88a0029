//! What a lane knows, under its one lock. Nothing here blocks or calls out, except to compare and
//! clone keys.
//!
//! A task is an [`Entry`] from its submission until its handle has settled. Each key that is in use
//! has a [`Queue`], and a plain lane has just one.

mod keys;
mod room;
mod runs;
mod table;
mod tasks;
mod time;

use std::sync::Weak;
use std::time::Duration;

use hashbrown::HashTable;
pub(crate) use keys::{Key, Queue};
use room::Room;
pub(crate) use room::Route;
use runs::{Predecessor, Run};
use slab::Slab;
pub(crate) use table::Id;
use table::{List, Table};
pub(crate) use tasks::{Entry, Release, Stage};
use time::Timers;
use workcrew_core::Stats;
use workcrew_sync::__private::{Alarm, Clock, Event, TimerGuard};

/// The kind of list that holds one key's released and waiting tasks.
const OF_KEY: usize = 0;
/// The kind of list that holds the waiting tasks of all keys.
const BY_AGE: usize = 1;

/// At most `starts` tasks start in any `period`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rate {
    pub(crate) starts: usize,
    pub(crate) period: Duration,
}

/// A lane's bounds. `usize::MAX` stands for none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) limit: usize,
    pub(crate) rate: Option<Rate>,
    pub(crate) capacity: usize,
    pub(crate) capacity_per_key: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Running,
    /// Only the lane's own tasks may submit.
    Draining,
    Shutdown,
    Terminated,
}

pub(crate) struct State<K> {
    pub(crate) limits: Limits,
    pub(crate) phase: Phase,
    pub(crate) entries: Table<Entry>,
    pub(crate) queues: Table<Queue<K>>,
    pub(crate) runs: Slab<Run>,
    predecessors: Vec<Predecessor>,
    /// Each queue, with the hash of its key.
    keys: HashTable<(u64, Id)>,
    /// The queue of a lane that has no keys, which is never forgotten.
    only_queue: Option<Id>,
    /// It is kept only if there is a capacity, for eviction.
    by_age: List<BY_AGE>,
    /// How many tasks are waiting or delayed.
    kept: usize,
    room: Room,
    clock: Clock,
    pub(crate) timers: Timers,
    /// While there are tasks that need alarms, this makes sure that those can be set.
    pub(crate) timer_guard: Option<TimerGuard>,
    pub(crate) stall_alarm: Option<Alarm>,
    /// The jobs that lanes on top of this one have been promised a place for.
    pub(crate) holds: usize,
    pub(crate) idle_event: Option<Weak<Event>>,
    /// Its `accepted` leaves out the tasks that went straight to the executor beneath.
    pub(crate) stats: Stats,
    /// Numbers entries, timers and tickets, in order.
    issued: u64,
}

impl<K> State<K> {
    pub(crate) fn new(limits: Limits, clock: Clock) -> Self {
        Self {
            limits,
            phase: Phase::Running,
            entries: Table::default(),
            queues: Table::default(),
            runs: Slab::new(),
            predecessors: Vec::new(),
            keys: HashTable::new(),
            only_queue: None,
            by_age: List::default(),
            kept: 0,
            room: Room::default(),
            clock,
            timers: Timers::default(),
            timer_guard: None,
            stall_alarm: None,
            holds: 0,
            idle_event: None,
            stats: Stats::default(),
            issued: 0,
        }
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.entries.len() == 0 && self.holds == 0
    }

    #[inline]
    pub(crate) fn accepts_from_this_thread(&self) -> bool {
        self.phase == Phase::Running || self.phase == Phase::Draining && self.is_running_here()
    }

    fn next_number(&mut self) -> u64 {
        self.issued += 1;
        self.issued
    }
}
