/* Locks, threads, thread-local storage and shared libraries, on POSIX and on Windows. */
#ifndef WEFT_PLATFORM_H
#define WEFT_PLATFORM_H

#include <stdbool.h>
#include <string.h>

#ifdef _WIN32

#include <windows.h>

#define WRT_THREAD_LOCAL __declspec(thread)
#define WRT_LOCK_INITIALIZER SRWLOCK_INIT
typedef SRWLOCK wrt_lock;
static inline void wrt_lock_init(wrt_lock *lock) { InitializeSRWLock(lock); }
static inline void wrt_acquire(wrt_lock *lock) { AcquireSRWLockExclusive(lock); }
static inline void wrt_release(wrt_lock *lock) { ReleaseSRWLockExclusive(lock); }
static inline void *wrt_library_open(const char *name) { return LoadLibraryA(name); }
static inline void *wrt_library_symbol(void *library, const char *name) { return GetProcAddress(library, name); }
static inline const char *wrt_library_error(void) { return "it cannot be loaded"; }

#define WRT_CONDITION_INITIALIZER CONDITION_VARIABLE_INIT
typedef CONDITION_VARIABLE wrt_condition;
static inline void wrt_wait(wrt_condition *c, wrt_lock *lock) { SleepConditionVariableSRW(c, lock, INFINITE, 0); }
static inline void wrt_wake_all(wrt_condition *c) { WakeAllConditionVariable(c); }
static inline void wrt_yield(void) { SwitchToThread(); }
static inline void wrt_sleep_a_millisecond(void) { Sleep(1); }

typedef DWORD wrt_thread_result;
static inline bool wrt_start_thread(wrt_thread_result (*run)(void *), void *argument) {
    HANDLE thread = CreateThread(NULL, 0, run, argument, 0, NULL);
    return thread && CloseHandle(thread);
}

#else

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>

#define WRT_THREAD_LOCAL _Thread_local
#define WRT_LOCK_INITIALIZER PTHREAD_MUTEX_INITIALIZER
typedef pthread_mutex_t wrt_lock;
static inline void wrt_lock_init(wrt_lock *lock) { pthread_mutex_init(lock, NULL); }
static inline void wrt_acquire(wrt_lock *lock) { pthread_mutex_lock(lock); }
static inline void wrt_release(wrt_lock *lock) { pthread_mutex_unlock(lock); }
/* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): WEFT_NCCL is trusted as LD_LIBRARY_PATH is */
static inline void *wrt_library_open(const char *name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }
static inline void *wrt_library_symbol(void *library, const char *name) { return dlsym(library, name); }
static inline const char *wrt_library_error(void) { return dlerror(); }

#define WRT_CONDITION_INITIALIZER PTHREAD_COND_INITIALIZER
typedef pthread_cond_t wrt_condition;
static inline void wrt_wait(wrt_condition *c, wrt_lock *lock) { pthread_cond_wait(c, lock); }
static inline void wrt_wake_all(wrt_condition *c) { pthread_cond_broadcast(c); }
static inline void wrt_yield(void) { sched_yield(); }
static inline void wrt_sleep_a_millisecond(void) { (void)poll(NULL, 0, 1); }

typedef void *wrt_thread_result;
static inline bool wrt_start_thread(wrt_thread_result (*run)(void *), void *argument) {
    pthread_t thread;
    return pthread_create(&thread, NULL, run, argument) == 0 && pthread_detach(thread) == 0;
}

#endif

/* Stores a library's function in *function_pointer. Returns whether it has one of that name. */
static inline bool wrt_library_function(void *library, const char *name, void *function_pointer) {
    void *symbol = wrt_library_symbol(library, name);
    memcpy(function_pointer, (const void *)&symbol, sizeof symbol); /* ISO C has no cast from void * to a function */
    return symbol != NULL;
}

#endif
