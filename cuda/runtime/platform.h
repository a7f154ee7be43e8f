/* Locks, thread-local storage and shared libraries, on POSIX and on Windows. */
#ifndef WEFT_PLATFORM_H
#define WEFT_PLATFORM_H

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

#else

#include <dlfcn.h>
#include <pthread.h>

#define WRT_THREAD_LOCAL _Thread_local
#define WRT_LOCK_INITIALIZER PTHREAD_MUTEX_INITIALIZER
typedef pthread_mutex_t wrt_lock;
static inline void wrt_lock_init(wrt_lock *lock) { pthread_mutex_init(lock, NULL); }
static inline void wrt_acquire(wrt_lock *lock) { pthread_mutex_lock(lock); }
static inline void wrt_release(wrt_lock *lock) { pthread_mutex_unlock(lock); }
static inline void *wrt_library_open(const char *name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }
static inline void *wrt_library_symbol(void *library, const char *name) { return dlsym(library, name); }

#endif

#endif
