/* stopwatch CORE LIMIT FILE COMMAND...
 *
 * Run a command on one core for at most LIMIT seconds. Write its wall time, CPU time and peak
 * memory to FILE, and exit as it did.
 *
 * This is C because Linux starts a child's peak memory at the size of the process that forked it.
 * Forked from Python, no contender could weigh less than the harness.
 */
#define _GNU_SOURCE
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double seconds(struct timeval time) { return time.tv_sec + time.tv_usec / 1e6; }

int main(int argc, char **argv) {
    if (argc < 5) errx(2, "usage: stopwatch CORE LIMIT FILE COMMAND...");
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(atoi(argv[1]), &core);
    if (sched_setaffinity(0, sizeof core, &core)) err(1, "core %s", argv[1]);

    double start = now();
    pid_t child = fork();
    if (child == 0) {
        alarm(atoi(argv[2])); /* An alarm outlives exec. */
        execvp(argv[4], argv + 4);
        err(127, "%s", argv[4]);
    }
    int status;
    struct rusage usage;
    if (child < 0 || wait4(child, &status, 0, &usage) < 0) err(1, "%s", argv[4]);
    double wall = now() - start, cpu = seconds(usage.ru_utime) + seconds(usage.ru_stime);

    FILE *file = fopen(argv[3], "w");
    if (!file) err(1, "%s", argv[3]);
    fprintf(file, "%f %f %ld\n", wall, cpu, usage.ru_maxrss * 1024);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
