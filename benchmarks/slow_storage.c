/* A model of network storage, to be loaded with LD_PRELOAD.
 *
 * On a path that has "remote-disk" in it, each open, each stat and each listing of a folder sleeps for a millisecond,
 * and so does the first read from a file that was opened there. Calls sleep side by side. The model has no cache and
 * no limit on bandwidth, and it cannot delay a page fault or a call that the C library makes to itself.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define MOST_FILES 16384
#define NEXT(name) ({ static void *found; (__typeof__(&name))(found ? found : (found = dlsym(RTLD_NEXT, #name))); })

static bool is_cold[MOST_FILES]; /* by descriptor: opened on the remote disk, and not read yet */

static bool travel(const char *path) {
    bool is_remote = strstr(path, "remote-disk") != NULL;
    if (is_remote) usleep(1000);
    return is_remote;
}

static int opened(int descriptor, bool is_remote) {
    if (descriptor >= 0 && descriptor < MOST_FILES) is_cold[descriptor] = is_remote;
    return descriptor;
}

static int warmed(int descriptor) {
    if (descriptor >= 0 && descriptor < MOST_FILES && is_cold[descriptor]) usleep(1000);
    return opened(descriptor, false);
}

#define OPENING(name)                                            \
    int name(const char *path, int flags, ...) {                 \
        va_list more;                                            \
        va_start(more, flags);                                   \
        mode_t mode = va_arg(more, mode_t);                      \
        va_end(more);                                            \
        bool is_remote = travel(path);                           \
        return opened(NEXT(name)(path, flags, mode), is_remote); \
    }
OPENING(open)
OPENING(open64)

#define ASKING(name, type) \
    int name(const char *path, struct type *status) { return travel(path), NEXT(name)(path, status); }
ASKING(stat, stat)
ASKING(lstat, stat)
ASKING(stat64, stat64)
ASKING(lstat64, stat64)

DIR *opendir(const char *path) { return travel(path), NEXT(opendir)(path); }
int close(int file) { return NEXT(close)(opened(file, false)); }
ssize_t read(int file, void *data, size_t size) { return NEXT(read)(warmed(file), data, size); }
ssize_t pread(int file, void *data, size_t size, off_t offset) { return NEXT(pread)(warmed(file), data, size, offset); }

ssize_t pread64(int file, void *data, size_t size, off64_t offset) {
    return NEXT(pread64)(warmed(file), data, size, offset);
}

ssize_t preadv64(int file, const struct iovec *parts, int count, off64_t offset) {
    return NEXT(preadv64)(warmed(file), parts, count, offset);
}

ssize_t preadv64v2(int file, const struct iovec *parts, int count, off64_t offset, int flags) {
    return NEXT(preadv64v2)(warmed(file), parts, count, offset, flags);
}
