//! The tokens of one worker's running tasks, which `shutdown_now` must find.
//!
//! Most tasks that ask for their token only look at it. Such a token stays listed and goes to the
//! worker's next task, which then needs no allocation and no lock. That is safe because nobody else
//! has it: only `shutdown_now` can still signal it, and that is meant for the next task too.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{Ordering::Acquire, fence};

use workcrew_sync::Mutex;

use super::dependents::Shared;
use super::{CancelReason, CancelToken};
use crate::raw::context;

/// The side that the pool keeps.
#[derive(Debug, Default)]
pub struct TokenList(Mutex<Vec<CancelToken>>);

impl TokenList {
    /// Signals every token. The pool must already say that it is stopped, for tokens made later.
    pub fn stop(&self) {
        let tokens = self.0.lock().clone();
        (tokens.iter()).for_each(|token| token.cancel_because(CancelReason::Shutdown));
    }
}

/// The side that the worker keeps.
pub struct WorkerTokens {
    list: Arc<TokenList>,
    spare: Cell<Option<CancelToken>>,
}

impl WorkerTokens {
    /// Tokens that are listed in `list` while they are in use.
    pub fn new(list: Arc<TokenList>) -> Self {
        let spare = Cell::new(None);
        Self { list, spare }
    }

    #[inline]
    pub(super) fn issue(&self) -> CancelToken {
        self.spare.take().unwrap_or_else(|| {
            let token = CancelToken(Arc::new(Shared::for_task_on(context::pool())));
            self.list.0.lock().push(token.clone());
            token
        })
    }

    /// Keeps the token of a body that has ended, if it is as good as new. Otherwise this unlists it
    /// and hands it back.
    #[inline]
    pub(super) fn take_back(&self, token: CancelToken) -> Option<CancelToken> {
        // The other reference is the list's.
        let is_unshared = Arc::strong_count(&token.0) == 2;
        // Acquires what was done through the references that have been dropped.
        fence(Acquire);
        let unwanted = match is_unshared && token.0.is_unused() {
            true => self.spare.replace(Some(token))?,
            false => token,
        };
        let mut list = self.list.0.lock();
        if let Some(place) = list.iter().rposition(|it| Arc::ptr_eq(&it.0, &unwanted.0)) {
            list.remove(place);
        }
        Some(unwanted)
    }
}

impl fmt::Debug for WorkerTokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WorkerTokens").field(&self.list).finish()
    }
}
