// Tells ThreadSanitizer about the locking that happens inside the prebuilt standard library.
//
// A lock's fast paths are inlined into instrumented code, so the sanitizer sees them. These slow
// paths are not, and without help all data behind a contended lock would read as a race. The linker
// sends calls here (`--wrap`), and each macro in capitals is defined as a mangled name.

#include <stdbool.h>
#include <stdint.h>

void __tsan_acquire(void *address);
void __tsan_release(void *address);

#define PASTE(prefix, name) prefix##name
#define REAL(name) PASTE(__real_, name)
#define WRAP(name) PASTE(__wrap_, name)

#define ACQUIRES(name)           \
    void REAL(name)(void *lock); \
    void WRAP(name)(void *lock) { \
        REAL(name)(lock);        \
        __tsan_acquire(lock);    \
    }

ACQUIRES(MUTEX_LOCK)
ACQUIRES(RWLOCK_READ)
ACQUIRES(RWLOCK_WRITE)

void REAL(CONDVAR_WAIT)(void *condvar, void *mutex);
void WRAP(CONDVAR_WAIT)(void *condvar, void *mutex) {
    __tsan_release(mutex);
    REAL(CONDVAR_WAIT)(condvar, mutex);
    __tsan_acquire(mutex);
}

bool REAL(CONDVAR_WAIT_TIMEOUT)(void *condvar, void *mutex, uint64_t seconds, uint32_t nanos);
bool WRAP(CONDVAR_WAIT_TIMEOUT)(void *condvar, void *mutex, uint64_t seconds, uint32_t nanos) {
    __tsan_release(mutex);
    bool notified = REAL(CONDVAR_WAIT_TIMEOUT)(condvar, mutex, seconds, nanos);
    __tsan_acquire(mutex);
    return notified;
}

// `thread::scope` acquires a counter in instrumented code. It is one of these two words.
void REAL(SCOPED_THREAD_END)(uintptr_t *scope, bool panicked);
void WRAP(SCOPED_THREAD_END)(uintptr_t *scope, bool panicked) {
    __tsan_release(&scope[0]);
    __tsan_release(&scope[1]);
    REAL(SCOPED_THREAD_END)(scope, panicked);
}
