/* A number that differs between calls, threads and processes, from nothing but standard C. */
#include <stdint.h>
#include <time.h>

#ifdef __wasm__ /* it has no such clock */
#define PROCESS_TIME 0
#else
#define PROCESS_TIME clock()
#endif

int64_t px_random_below(int64_t limit) {
    static uint32_t calls;
    struct timespec now = {0};
    timespec_get(&now, TIME_UTC);
    uint64_t sources[] = {now.tv_sec, now.tv_nsec, PROCESS_TIME, (uintptr_t)&now, __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED)};
    uint64_t bits = 0;
    for (unsigned i = 0; i < sizeof sources / sizeof *sources; i++) {
        bits = (bits ^ sources[i]) * 0x9e3779b97f4a7c15u;
        bits ^= bits >> 32;
    }
    return limit > 0 ? (int64_t)(bits % (uint64_t)limit) : 0;
}
