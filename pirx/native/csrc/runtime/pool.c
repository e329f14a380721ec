#define _POSIX_C_SOURCE 200809L
#include "pool.h"

#include <time.h>

#if defined(_WIN32) || defined(__wasm__) /* no pthreads: the caller does the work */

#ifdef _WIN32
int64_t px_nanoseconds(void) { return (int64_t)clock() * (1000000000 / CLOCKS_PER_SEC); }
#endif
void px_pool_stop(void) {}
void px_pool_run(int threads, px_task task, const void *arguments, int64_t count) {
    (void)threads;
    task(arguments, 0, count, 0);
}

#else

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

enum { MAX_THREADS = 256, CHUNKS_PER_THREAD = 8, SPIN_NANOSECONDS = 200000 };

/* A thread takes chunks from the front of its own share, which keeps its data in its cache from one job to the next,
 * and then from the back of the others'. `range` holds the first chunk left, and above it the end. */
typedef struct {
    _Alignas(64) atomic_uint range;
    atomic_int invited;
    pthread_t thread;
} member;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_int busy, sleepers, stopping, unfinished;
    int started, threads;
    px_task task;
    const void *arguments;
    int64_t count;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
static member members[MAX_THREADS];

int64_t px_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static int claim(member *from, int front) {
    unsigned range = atomic_load(&from->range);
    while ((range & 255) < range >> 8)
        if (atomic_compare_exchange_weak(&from->range, &range, front ? range + 1 : range - 256))
            return (int)(front ? range & 255 : (range >> 8) - 1);
    return -1;
}

static void work(int worker) {
    int64_t chunks = pool.threads * CHUNKS_PER_THREAD;
    for (int turn = 0; turn < pool.threads; turn++) {
        int owner = (worker + turn) % pool.threads;
        for (int chunk; (chunk = claim(&members[owner], !turn)) >= 0;) {
            int64_t number = owner * CHUNKS_PER_THREAD + chunk;
            int64_t begin = pool.count * number / chunks, end = pool.count * (number + 1) / chunks;
            if (begin < end) pool.task(pool.arguments, begin, end, worker);
        }
    }
}

/* Yielding matters when the thread that is waited for shares this core. */
static void relax(unsigned spins) {
    if (spins % 32 == 0) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

static void await_invitation(member *self) {
    int64_t deadline = px_nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned spins = 1; spins % 32 || px_nanoseconds() < deadline; spins++) {
        if (atomic_load(&self->invited)) return;
        relax(spins);
    }
    pthread_mutex_lock(&pool.lock);
    atomic_fetch_add(&pool.sleepers, 1);
    while (!atomic_load(&self->invited) && !atomic_load(&pool.stopping)) pthread_cond_wait(&pool.wake, &pool.lock);
    atomic_fetch_sub(&pool.sleepers, 1);
    pthread_mutex_unlock(&pool.lock);
}

static void *serve(void *argument) {
    member *self = argument;
    while (!atomic_load(&pool.stopping)) {
        await_invitation(self);
        if (!atomic_exchange(&self->invited, 0)) continue;
        work((int)(self - members));
        atomic_fetch_sub(&pool.unfinished, 1);
    }
    return NULL;
}

static void wake_all(void) {
    pthread_mutex_lock(&pool.lock);
    pthread_cond_broadcast(&pool.wake);
    pthread_mutex_unlock(&pool.lock);
}

/* The child of a fork has none of the threads. */
static void forget_threads(void) {
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.wake, NULL);
    for (int worker = 1; worker <= pool.started; worker++) members[worker].invited = 0;
    pool.started = 0;
    pool.busy = 0;
    pool.sleepers = 0;
    pool.stopping = 0;
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_threads); }

static void start_threads(int wanted) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    sigset_t all, before; /* signals are for the host's own threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; pool.started < wanted; pool.started++) {
        member *next = &members[pool.started + 1];
        if (pthread_create(&next->thread, NULL, serve, next)) break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void px_pool_run(int threads, px_task task, const void *arguments, int64_t count) {
    if (atomic_exchange(&pool.busy, 1)) {
        task(arguments, 0, count, 0);
        return;
    }
    threads = (int)px_min(px_min(threads, MAX_THREADS), count);
    if (pool.started < threads - 1) start_threads(threads - 1);
    pool.threads = threads = (int)px_min(threads, pool.started + 1);
    pool.task = task;
    pool.arguments = arguments;
    pool.count = count;
    atomic_store(&pool.unfinished, threads - 1);
    for (int worker = 0; worker < threads; worker++) atomic_store(&members[worker].range, CHUNKS_PER_THREAD << 8);
    for (int worker = 1; worker < threads; worker++) atomic_store(&members[worker].invited, 1);
    if (atomic_load(&pool.sleepers)) wake_all();
    work(0);
    for (int worker = 1; worker < threads; worker++) /* do not wait for a thread that has not even woken */
        if (atomic_exchange(&members[worker].invited, 0)) atomic_fetch_sub(&pool.unfinished, 1);
    for (unsigned spins = 1; atomic_load(&pool.unfinished); spins++) relax(spins);
    atomic_store(&pool.busy, 0);
}

void px_pool_stop(void) {
    while (atomic_exchange(&pool.busy, 1)) sched_yield();
    atomic_store(&pool.stopping, 1);
    wake_all();
    for (; pool.started; pool.started--) pthread_join(members[pool.started].thread, NULL);
    atomic_store(&pool.stopping, 0);
    atomic_store(&pool.busy, 0);
}

#endif
