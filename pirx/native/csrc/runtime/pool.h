/* The process's one pool of threads. A host that wants threads sets its context's `parallel` to px_pool_run. */
#ifndef PX_POOL_H
#define PX_POOL_H

#include "runtime.h"

/* Do `count` units on up to `threads` threads, the caller's among them. If the pool is busy, the caller does all. */
void px_pool_run(int threads, px_task task, const void *arguments, int64_t count);

/* End the pool's threads, as before the library is unloaded. A later px_pool_run starts new ones. */
void px_pool_stop(void);

int64_t px_nanoseconds(void);

#endif
