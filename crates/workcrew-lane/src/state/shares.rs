//! Sharing a total limit between keys, by the time that their tasks take.
//!
//! Each key has an account of the thread time that it has used, divided by its weight, and the key
//! that has used least goes next. A task is charged an estimate when it is released, so that one key
//! cannot take every thread before its first task ends, and the real time when it ends.
//!
//! The *clock* is how far the accounts of the keys being served have got. A key that was idle
//! starts from there, and so has no credit. Unless it is still ahead of the clock it goes next,
//! in turn with the busy keys so that a stream of new keys cannot shut those out.

use std::collections::BTreeSet;
use std::time::Duration;

use hashbrown::HashTable;
use workcrew_sync::drop_contained;

use super::keys::widen;
use super::queue::Rare;
use super::{Entry, Id, Key, State, TaskId};

/// How far a busy key may fall behind the clock, as when its own limit holds it back.
const MAX_CREDIT: Duration = Duration::from_millis(100);
/// How many idle keys are remembered for being ahead. Past that, those least ahead are forgiven.
const MAX_RESTING: usize = 1024;

pub(super) struct Shares<K> {
    /// The keys of each [`Standing`], in order.
    lists: [BTreeSet<(u128, Id)>; 3],
    clock: u128,
    arrivals: u128,
    has_served_newcomer: bool,
    /// How long the last task took, which stands in for a new key's.
    last_run: Duration,
    weights: HashTable<Weight<K>>,
}

impl<K> Drop for Shares<K> {
    /// These are keys too, whose panics must not get out.
    fn drop(&mut self) {
        self.weights.drain().for_each(drop_contained);
    }
}

struct Weight<K> {
    key: K,
    hash: u32,
    weight: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// It was idle, and has a task that could be released. These are in order of arrival.
    New,
    /// It has a task that could be released.
    Ready,
    /// It is idle, and ahead of the clock.
    Resting,
}

#[derive(Default)]
pub(super) struct Account {
    used: u128,
    weight: u32,
    /// How long its last task took.
    estimate: Duration,
    /// When it came, if it has not been served since it was idle.
    arrival: Option<u128>,
    listed: Option<(Standing, u128)>,
}

impl Account {
    pub(super) fn is_listed(&self) -> bool {
        self.listed.is_some()
    }

    /// Even a task that takes no time on the clock costs something, so that keys take turns.
    fn cost(&self, time: Duration) -> u128 {
        (time.as_nanos().max(1) << u32::BITS) / u128::from(self.weight)
    }
}

impl<K> Default for Shares<K> {
    fn default() -> Self {
        Self {
            lists: Default::default(),
            clock: 0,
            arrivals: 0,
            has_served_newcomer: false,
            last_run: Duration::ZERO,
            weights: HashTable::new(),
        }
    }
}

impl<K: Key> Shares<K> {
    /// What a new key's queue starts with.
    #[inline(never)]
    pub(super) fn new_account(&self, key: &K, hash: u32) -> Box<Rare> {
        let weight = self.weights.find(widen(hash), |it| it.key == *key);
        let mut rare = Box::<Rare>::default();
        rare.account.weight = weight.map_or(1, |it| it.weight);
        rare.account.estimate = self.last_run;
        rare
    }

    fn first(&self, standing: Standing) -> Option<(u128, Id)> {
        self.lists[standing as usize].first().copied()
    }

    fn list(&mut self, queue: Id, account: &mut Account, listed: Option<(Standing, u128)>) {
        if account.listed != listed {
            if let Some((standing, rank)) = std::mem::replace(&mut account.listed, listed) {
                self.lists[standing as usize].remove(&(rank, queue));
            }
            if let Some((standing, rank)) = listed {
                self.lists[standing as usize].insert((rank, queue));
            }
        }
    }
}

impl<K: Key> State<K> {
    /// Returns false if the keys share no limit. The default weight takes no memory.
    pub(crate) fn set_weight(&mut self, key: K, hash: u32, weight: u32) -> bool {
        let queue = self.find(&key, hash);
        let Some(Shares { weights, .. }) = self.shares.as_deref_mut() else {
            self.leftovers().keys.push(key);
            return false;
        };
        let earlier = weights.find_entry(widen(hash), |it| it.key == key).ok();
        let mut unused = Vec::from_iter(earlier.map(|it| it.remove().0.key));
        match weight {
            1 => unused.push(key),
            _ => {
                _ = weights.insert_unique(widen(hash), Weight { key, hash, weight }, |it| {
                    widen(it.hash)
                })
            }
        }
        self.leftovers().keys.extend(unused);
        if let Some(queue) = queue {
            self.queues[queue].rare_mut().account.weight = weight;
        }
        true
    }

    /// Whether a key with a waiting task is owed the next permit.
    #[inline(always)]
    pub(super) fn has_keys_in_line(&self) -> bool {
        let has_any = |it: &Shares<K>| {
            it.first(Standing::New)
                .or(it.first(Standing::Ready))
                .is_some()
        };
        self.shares.as_deref().is_some_and(has_any)
    }

    /// Call before a task of the queue begins to wait.
    #[inline(always)]
    pub(super) fn note_activity(&mut self, id: Id) {
        if let Some(shares) = &mut self.shares {
            let queue = &mut self.queues[id];
            let was_idle = !queue.is_busy();
            let account = &mut queue.rare_mut().account;
            if was_idle && account.used <= shares.clock {
                shares.arrivals += 1;
                (account.used, account.arrival) = (shares.clock, Some(shares.arrivals));
            }
        }
    }

    /// Puts the queue in the list that its tasks and its account call for.
    pub(super) fn file_for_share(&mut self, id: Id) {
        let is_ready =
            self.queues[id].waiting > 0 && self.free_permits_of_key(&self.queues[id]) > 0;
        let (queue, Some(shares)) = (&mut self.queues[id], &mut self.shares) else {
            return;
        };
        let is_idle = !queue.is_busy() && queue.delayed() == 0;
        let account = &mut queue.rare_mut().account;
        account.used = (account.used).max(shares.clock.saturating_sub(account.cost(MAX_CREDIT)));
        let listed = match account.arrival {
            Some(arrival) if is_ready => Some((Standing::New, arrival)),
            None if is_ready => Some((Standing::Ready, account.used)),
            _ => (is_idle && account.used > shares.clock)
                .then_some((Standing::Resting, account.used)),
        };
        shares.list(id, account, listed);
    }

    /// Forgets the idle keys that the clock has passed, and all of them once the lane is idle.
    pub(super) fn forget_rested_keys(&mut self) {
        while let Some(shares) = &mut self.shares
            && let Some((used, id)) = shares.first(Standing::Resting)
            && (used <= shares.clock
                || self.counts.kept + self.counts.permits == 0
                || shares.lists[Standing::Resting as usize].len() > MAX_RESTING)
        {
            let account = &mut self.queues[id].rare_mut().account;
            account.used = account.used.min(shares.clock);
            shares.list(id, account, None);
            self.forget_if_idle(id);
        }
    }

    /// The queue that gets the next permit, if there is one, after a change to `changed`.
    #[inline(never)]
    pub(super) fn next_by_share(&mut self, changed: Id) -> Option<Id> {
        if self.queues.contains(changed) {
            self.file_for_share(changed);
        }
        loop {
            let shares = self
                .shares
                .as_deref()
                .filter(|_| self.free_permits_in_all() > 0)?;
            let (new, ready) = (shares.first(Standing::New), shares.first(Standing::Ready));
            let (_, id) = if shares.has_served_newcomer {
                ready.or(new)
            } else {
                new.or(ready)
            }?;
            // Its limit or its rate may have been lowered since it was listed.
            if self.queues[id].waiting > 0 && self.free_permits_of_key(&self.queues[id]) > 0 {
                return Some(id);
            }
            self.file_for_share(id);
        }
    }

    /// Call before the task is given its permit.
    pub(super) fn charge_estimate(&mut self, queue: Id, entry: &mut Entry) {
        if let Some(shares) = &mut self.shares {
            let account = &mut self.queues[queue].rare_mut().account;
            // A key that has not had to wait is not being served out of any credit.
            if !matches!(account.listed, Some((Standing::Ready, _))) {
                account.used = account.used.max(shares.clock);
            }
            shares.has_served_newcomer = account.arrival.take().is_some();
            shares.clock = shares.clock.max(account.used);
            entry.rare_mut().charge = account.cost(account.estimate);
            account.used += entry.rare_mut().charge;
        }
    }

    /// Charges what the task really took in place of the estimate, or nothing if it never ran.
    pub(super) fn correct_charge(&mut self, id: TaskId, ran_for: Option<Duration>) {
        let charge = self[id].rare.as_ref().map_or(0, |rare| rare.charge);
        if let Some(shares) = &mut self.shares {
            let account = &mut self.queues[id.queue].rare_mut().account;
            account.used = account.used.saturating_sub(charge);
            if let Some(time) = ran_for {
                account.estimate = time;
                account.used += account.cost(account.estimate);
                shares.last_run = account.estimate;
            }
        }
    }
}
