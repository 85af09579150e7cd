/* Preloaded, this is a V4L2 camera at /dev/video99: YUYV, 25 Hz, mid grey. It is unplugged while
   the file named by UNPLUGGED exists. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define BUFFERS 8
#define BUFFER_BYTES (1 << 20)
static int device = -1, width = 64, height = 48, frames;

static int fail(int number) { errno = number; return -1; }
static int unplugged(void) { return access(getenv("UNPLUGGED"), F_OK) == 0; }

int open64(const char *path, int flags, ...) {
    if (strcmp(path, "/dev/video99")) return syscall(SYS_openat, AT_FDCWD, path, flags, 0666);
    if (unplugged()) return fail(ENOENT);
    device = memfd_create("camera", 0);
    char *grey = memset(malloc(BUFFERS * BUFFER_BYTES), 128, BUFFERS * BUFFER_BYTES);
    if (write(device, grey, BUFFERS * BUFFER_BYTES) < 0) return -1;
    free(grey);
    return device;
}

int ioctl(int fd, unsigned long request, void *argument) {
    if (fd != device || _IOC_TYPE(request) != 'V') return syscall(SYS_ioctl, fd, request, argument);
    if (unplugged()) return fail(ENODEV);
    struct v4l2_pix_format *format = &((struct v4l2_format *)argument)->fmt.pix;
    struct v4l2_buffer *buffer = argument;
    struct timespec now;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        *(struct v4l2_capability *)argument =
            (struct v4l2_capability){.capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING};
        return 0;
    case VIDIOC_S_FMT:
        width = format->width, height = format->height; /* falls through */
    case VIDIOC_G_FMT:
        *format = (struct v4l2_pix_format){width, height, V4L2_PIX_FMT_YUYV, V4L2_FIELD_NONE};
        return 0;
    case VIDIOC_G_PARM:
        ((struct v4l2_streamparm *)argument)->parm.capture.timeperframe = (struct v4l2_fract){1, 25};
        return 0;
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)argument)->count = BUFFERS;
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = BUFFER_BYTES, buffer->m.offset = buffer->index * BUFFER_BYTES;
        return 0;
    case VIDIOC_DQBUF:
        usleep(40000);
        clock_gettime(CLOCK_MONOTONIC, &now);
        buffer->index = frames++ % BUFFERS, buffer->bytesused = 2 * width * height;
        buffer->timestamp = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
        return 0;
    case VIDIOC_G_INPUT:
        return *(int *)argument = 0;
    case VIDIOC_S_INPUT: case VIDIOC_ENUMINPUT: case VIDIOC_QBUF:
    case VIDIOC_STREAMON: case VIDIOC_STREAMOFF:
        return 0;
    default:
        return fail(ENOTTY);
    }
}
