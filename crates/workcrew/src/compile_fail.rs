//! Programs that must not compile. Each follows a twin that does and differs from it only in the
//! fault, so that it cannot be failing for some other reason.

/// ```
/// use workcrew::{Executors, prelude::*};
/// let word = String::from("borrowed");
/// Executors::single().scope(|s| {
///     s.execute(|| println!("{word}")).unwrap();
/// });
/// ```
/// ```compile_fail,E0373
/// use workcrew::{Executors, prelude::*};
/// Executors::single().scope(|s| {
///     let word = String::from("borrowed");
///     s.execute(|| println!("{word}")).unwrap();
/// });
/// ```
struct ScopedTaskBorrowsFromTheScopeBody;

/// ```
/// use workcrew::{Executors, prelude::*};
/// Executors::single().scope(|s| {
///     s.execute(|| {
///         let word = String::from("borrowed");
///         s.execute(move || println!("{word}")).unwrap();
///     })
///     .unwrap();
/// });
/// ```
/// ```compile_fail,E0373
/// use workcrew::{Executors, prelude::*};
/// Executors::single().scope(|s| {
///     s.execute(|| {
///         let word = String::from("borrowed");
///         s.execute(|| println!("{word}")).unwrap();
///     })
///     .unwrap();
/// });
/// ```
struct ScopedTaskBorrowsFromAnotherTask;

/// ```
/// use workcrew::{Executors, prelude::*};
/// let mut count = 0;
/// Executors::single().scope(|s| {
///     s.execute(|| count += 1).unwrap();
/// });
/// count += 1;
/// ```
/// ```compile_fail,E0506
/// use workcrew::{Executors, prelude::*};
/// let mut count = 0;
/// Executors::single().scope(|s| {
///     s.execute(|| count += 1).unwrap();
///     count += 1;
/// });
/// ```
struct BorrowEndsBeforeTheScope;

/// ```
/// use workcrew::{Executors, prelude::*};
/// let mut kept = None;
/// Executors::single().scope(|s| kept = Some(s.submit(|| 1).unwrap().join()));
/// ```
/// ```compile_fail,E0521
/// use workcrew::{Executors, prelude::*};
/// let mut kept = None;
/// Executors::single().scope(|s| kept = Some(s.submit(|| 1).unwrap()));
/// ```
/// ```compile_fail,E0521
/// use workcrew::{Executors, prelude::*};
/// let mut kept = None;
/// Executors::single().scope(|s| kept = Some(s));
/// ```
struct ScopeOrItsHandleEscapes;

/// ```
/// use workcrew::{Executors, prelude::*};
/// let word = String::from("borrowed");
/// Executors::single().invoke_all([|| word.len()]);
/// ```
/// ```compile_fail,E0373
/// use workcrew::{Executors, prelude::*};
/// let word = String::from("borrowed");
/// Executors::single().invoke_all_timeout([|| word.len()], std::time::Duration::MAX);
/// ```
/// ```compile_fail,E0373
/// use workcrew::{Executors, prelude::*};
/// let word = String::from("borrowed");
/// Executors::single().invoke_any([|| word.parse::<u8>()]);
/// ```
struct BatchThatMayReturnEarlyBorrows;

/// ```
/// use workcrew::{Executors, Job, prelude::*};
/// let (pool, n) = (Executors::single(), 1);
/// pool.execute(move || println!("{n}")).unwrap();
/// pool.submit(move || n + 1).unwrap();
/// pool.map(0..3, 2, move |x| x + n).count();
/// Job::new(move || println!("{n}"));
/// ```
/// ```compile_fail,E0373
/// use workcrew::{Executors, prelude::*};
/// let (pool, n) = (Executors::single(), 1);
/// pool.execute(|| println!("{n}")).unwrap();
/// ```
/// ```compile_fail,E0373
/// use workcrew::{Executors, prelude::*};
/// let (pool, n) = (Executors::single(), 1);
/// pool.submit(|| n + 1).unwrap();
/// ```
/// ```compile_fail,E0373
/// use workcrew::{Executors, prelude::*};
/// let (pool, n) = (Executors::single(), 1);
/// pool.map(0..3, 2, |x| x + n).count();
/// ```
/// ```compile_fail,E0373
/// let n = 1;
/// workcrew::Job::new(|| println!("{n}"));
/// ```
struct UnscopedTaskBorrows;

/// ```
/// use workcrew::{Executors, prelude::*};
/// let [a, b, c] = [1, 2, 3].map(std::sync::Arc::new);
/// Executors::single().execute(move || drop(a)).unwrap();
/// Executors::single().scope(|s| s.execute(move || drop(b))).unwrap();
/// Executors::single().invoke_all([move || drop(c)]);
/// ```
/// ```compile_fail,E0277
/// use workcrew::{Executors, prelude::*};
/// let a = std::rc::Rc::new(1);
/// Executors::single().execute(move || drop(a)).unwrap();
/// ```
/// ```compile_fail,E0277
/// use workcrew::{Executors, prelude::*};
/// let b = std::rc::Rc::new(2);
/// Executors::single().scope(|s| s.execute(move || drop(b))).unwrap();
/// ```
/// ```compile_fail,E0277
/// use workcrew::{Executors, prelude::*};
/// let c = std::rc::Rc::new(3);
/// Executors::single().invoke_all([move || drop(c)]);
/// ```
struct ClosureIsNotSend;

/// ```
/// use workcrew::{Executors, prelude::*};
/// Executors::single().submit(|| std::sync::Arc::new(1)).unwrap();
/// Executors::single().scope(|s| drop(s.submit(|| std::sync::Arc::new(1))));
/// ```
/// ```compile_fail,E0277
/// use workcrew::{Executors, prelude::*};
/// Executors::single().submit(|| std::rc::Rc::new(1)).unwrap();
/// ```
/// ```compile_fail,E0277
/// use workcrew::{Executors, prelude::*};
/// Executors::single().scope(|s| drop(s.submit(|| std::rc::Rc::new(1))));
/// ```
struct ResultIsNotSend;

/// ```
/// use workcrew::{Executors, prelude::*};
/// let total = std::sync::Mutex::new(0);
/// Executors::single().map(0..3, 2, move |x| *total.lock().unwrap() += x).count();
/// ```
/// ```compile_fail,E0277
/// use workcrew::{Executors, prelude::*};
/// let total = std::cell::RefCell::new(0);
/// Executors::single().map(0..3, 2, move |x| *total.borrow_mut() += x).count();
/// ```
struct MapFunctionIsNotSync;

/// ```
/// let pool = workcrew::Executors::cached();
/// let shared = pool.spawner().clone();
/// ```
/// ```compile_fail,E0599
/// let pool = workcrew::Executors::cached();
/// let shared = pool.clone();
/// ```
struct ExecutorIsCloned;

/// ```
/// use std::time::Duration;
/// use workcrew::queue::{BlockingQueue, PutError, TakeError};
/// struct Mine;
/// impl Mine {
///     fn offer(&self, _: u8) -> Result<(), PutError<u8>> { Ok(()) }
///     fn put_timeout(&self, _: u8, _: Duration) -> Result<(), PutError<u8>> { Ok(()) }
///     fn poll(&self) -> Result<u8, TakeError> { Ok(0) }
///     fn take_timeout(&self, _: Duration) -> Result<u8, TakeError> { Ok(0) }
///     fn drain(&self) -> Vec<u8> { Vec::new() }
///     fn close(&self) {}
///     fn is_closed(&self) -> bool { false }
///     fn capacity(&self) -> Option<usize> { None }
///     fn len(&self) -> usize { 0 }
/// }
/// ```
/// ```compile_fail,E0277
/// use std::time::Duration;
/// use workcrew::queue::{BlockingQueue, PutError, TakeError};
/// struct Mine;
/// impl BlockingQueue<u8> for Mine {
///     fn offer(&self, _: u8) -> Result<(), PutError<u8>> { Ok(()) }
///     fn put_timeout(&self, _: u8, _: Duration) -> Result<(), PutError<u8>> { Ok(()) }
///     fn poll(&self) -> Result<u8, TakeError> { Ok(0) }
///     fn take_timeout(&self, _: Duration) -> Result<u8, TakeError> { Ok(0) }
///     fn drain(&self) -> Vec<u8> { Vec::new() }
///     fn close(&self) {}
///     fn is_closed(&self) -> bool { false }
///     fn capacity(&self) -> Option<usize> { None }
///     fn len(&self) -> usize { 0 }
/// }
/// ```
struct SealedQueueTraitIsImplemented;
