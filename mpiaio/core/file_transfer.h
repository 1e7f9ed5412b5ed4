/* Moving a buffer's packed bytes to or from a file, through a view. It needs no engine. */
#pragma once
#include "buffer.h"

/* One access, with its progress. The view must have all its bytes at positions below 2^63. */
typedef struct {
    int fd;
    bool writing;
    bool is_direct; /* the file is open with O_DIRECT */
    bool ascends;   /* each byte of the view lies above the one before */
    const Typerep *filetype;
    int64_t disp, offset; /* the view's position in the file, and the access's in the view */
    Buffer buffer;
    int64_t done; /* the bytes that have been moved */
    int error;    /* an errno, if that is what ended it */
} FileTransfer;

/* Move the next piece, which takes a bounded time and memory. True if the transfer has ended: with
 * all its bytes, at the end of the file, or with an error. */
bool transfer_piece(FileTransfer *transfer);

/* Whether all of it takes about as long as copying 256 KiB, or less. */
bool transfer_is_brief(const FileTransfer *transfer);
/* Whether other bytes of the file may lie between its own. */
bool transfer_has_gaps(const FileTransfer *transfer);
