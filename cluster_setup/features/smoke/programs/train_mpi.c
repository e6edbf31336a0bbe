/* Data-parallel linear regression. Each rank draws its own data, so only real all-reduces keep the weights equal. */
#include <dirent.h>
#include <mpi.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FEATURES = 16, SAMPLES = 256, STEPS = 30, NAME = 256, LARGE = 1 << 19 };

static double x[SAMPLES][FEATURES], y[SAMPLES], buffer[LARGE];

static int distinct_hosts(int size) {
    char mine[NAME] = "", (*all)[NAME] = calloc(size, NAME);
    int count = 0;
    gethostname(mine, NAME - 1);
    MPI_Allgather(mine, NAME, MPI_CHAR, all, NAME, MPI_CHAR, MPI_COMM_WORLD);
    for (int i = 0; i < size; i++) {
        int first = 0;
        while (strcmp(all[first], all[i])) first++;
        count += first == i;
    }
    free(all);
    return count;
}

/* Takes a step, and returns the loss over all ranks' data. */
static double step(double *weights, int size) {
    double sums[FEATURES + 1] = {0}; /* The gradient, then the loss. */
    for (int i = 0; i < SAMPLES; i++) {
        double error = -y[i];
        for (int j = 0; j < FEATURES; j++) error += weights[j] * x[i][j];
        for (int j = 0; j < FEATURES; j++) sums[j] += 2 * error * x[i][j];
        sums[FEATURES] += error * error;
    }
    MPI_Allreduce(MPI_IN_PLACE, sums, FEATURES + 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int j = 0; j < FEATURES; j++) weights[j] -= 0.2 * sums[j] / (SAMPLES * size);
    return sums[FEATURES] / (SAMPLES * size);
}

static double fastest_allreduce(int count, int rounds) {
    double best = 1e9;
    while (rounds--) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        MPI_Allreduce(MPI_IN_PLACE, buffer, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        double seconds = MPI_Wtime() - start;
        if (seconds < best) best = seconds;
    }
    return best > 1e-9 ? best : 1e-9;
}

/* How a rank reaches its peers, by the kernel's account of its open files. */
struct traffic {
    long long socket_bytes;
    int holds_verbs;
};

static struct traffic traffic_so_far(void) {
    static const char verbs[] = "/dev/infiniband/uverbs";
    struct traffic seen = {0, 0};
    DIR *files = opendir("/proc/self/fd");
    for (struct dirent *file; files && (file = readdir(files));) {
        /* The C library's struct tcp_info ends before tcpi_bytes_acked and tcpi_bytes_received. */
        struct { char earlier[120]; uint64_t sent, received; } tcp = {"", 0, 0};
        socklen_t size = sizeof tcp;
        char target[sizeof verbs] = "";
        if (readlinkat(dirfd(files), file->d_name, target, sizeof target - 1) < 0) continue;
        seen.holds_verbs |= !strcmp(target, verbs);
        if (!getsockopt(atoi(file->d_name), IPPROTO_TCP, TCP_INFO, &tcp, &size))
            seen.socket_bytes += tcp.sent + tcp.received;
    }
    if (files) closedir(files);
    return seen;
}

int main(int argc, char **argv) {
    int rank, size;
    double weights[FEATURES] = {0}, losses[STEPS];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    srand48(rank + 1);
    for (int i = 0; i < SAMPLES; i++) {
        y[i] = 0.1 * (drand48() - 0.5);
        for (int j = 0; j < FEATURES; j++) {
            x[i][j] = 2 * drand48() - 1;
            y[i] += x[i][j] * (j + 1) / FEATURES;
        }
    }
    for (int i = 0; i < STEPS; i++) losses[i] = step(weights, size);
    int hosts = distinct_hosts(size);
    double latency = fastest_allreduce(1, 20);
    struct traffic before = traffic_so_far();
    double transfer = fastest_allreduce(LARGE, 3);
    struct traffic after = traffic_so_far();
    MPI_Barrier(MPI_COMM_WORLD); /* Or a peer could close its connections before they are counted. */

    printf("\nRESULT {\"rank\": %d, \"world_size\": %d, \"hosts\": %d, \"data\": \"%a\", ", rank, size, hosts, y[0]);
    printf("\"latency_us\": %.1f, \"bandwidth_mb_s\": %.1f, ", latency * 1e6, sizeof buffer / transfer / 1e6);
    printf("\"socket_bytes\": %lld, ", after.socket_bytes - before.socket_bytes);
    printf("\"holds_verbs\": %s, ", after.holds_verbs ? "true" : "false");
    printf("\"weights\": \"");
    for (int j = 0; j < FEATURES; j++) printf("%a ", weights[j]);
    printf("\", \"losses\": [");
    for (int i = 0; i < STEPS; i++) printf("%s%.6g", i ? ", " : "", losses[i]);
    printf("]}\n");
    return MPI_Finalize();
}
