// The line to the kernel. `fusermount3` mounts for any user, and hands over the descriptor. It then stays, and
// unmounts as soon as its socket closes, so even a killed firn leaves no dead mount point.
import { constants } from "node:os";
import { viewOf } from "../../base/buffers.ts";
import { ChildFailure, type ChildOptions, readChild } from "../../base/child_process.ts";
import { FirnError } from "../../base/errors.ts";
import { errno, loadLibc, O_NONBLOCK, systemError } from "../../files/linux/libc.ts";

const SYMBOLS = {
  socketpair: { parameters: ["i32", "i32", "i32", "buffer"], result: "i32" },
  recvmsg: { parameters: ["i32", "buffer", "i32"], result: "i32" },
  fcntl: { parameters: ["i32", "i32", "i32"], result: "i32" },
  close: { parameters: ["i32"], result: "i32" },
  read: { parameters: ["i32", "buffer", "usize"], result: "i32" },
  write: { parameters: ["i32", "buffer", "usize"], result: "i32" },
  poll: { parameters: ["buffer", "u64", "i32"], result: "i32" },
  // No other call may run on another thread, because each thread has an errno of its own.
  pollLater: { name: "poll", parameters: ["buffer", "u64", "i32"], result: "i32", nonblocking: true },
} as const;

type Calls = Deno.DynamicLibrary<typeof SYMBOLS>["symbols"];

const AF_UNIX = 1;
const SOCK_STREAM = 1;
const F_SETFD = 2;
const F_SETFL = 4;
const F_DUPFD_CLOEXEC = 1030;
const FD_CLOEXEC = 1;
const MSG_CMSG_CLOEXEC = 0x40000000;
const POLLIN = 1;
const { EAGAIN, EINTR, ENOENT, ENODEV, ECONNABORTED } = constants.errno;

/** A wait on another thread cannot be cancelled, so unmounting may take this long. */
const LONGEST_WAIT_MS = 250;

export interface DeviceOptions extends Pick<ChildOptions, "env"> {
  /** Lets other users in, as far as the files' own permissions do. */
  allowOther?: boolean;
}

/** One `struct pollfd`. */
function watched(descriptor: number): Int32Array {
  return Int32Array.of(descriptor, POLLIN);
}

/** Returns the descriptor that the other end has sent, or undefined if it has closed. */
function receiveDescriptor(calls: Calls, socket: number): number | undefined {
  // One block holds the `msghdr`, its `iovec`, the control message and the one byte of data.
  const [vector, control, data] = [56, 72, 96];
  const block = new Uint8Array(new ArrayBuffer(128));
  const [view, start] = [viewOf(block), Deno.UnsafePointer.value(Deno.UnsafePointer.of(block))];
  const fields = [[16, start + BigInt(vector)], [24, 1n], [32, start + BigInt(control)], [40, 24n]] as const;
  for (const [at, value] of fields) view.setBigUint64(at, value, true);
  view.setBigUint64(vector, start + BigInt(data), true);
  view.setBigUint64(vector + 8, 1n, true);
  const hasSent = calls.recvmsg(socket, block, MSG_CMSG_CLOEXEC) > 0 && view.getUint32(40, true) > 0;
  return hasSent ? view.getInt32(control + 16, true) : undefined;
}

function refusal(folder: string, failure: unknown): FirnError {
  const reason = !(failure instanceof ChildFailure)
    ? "fusermount3 mounted nothing"
    : failure.kind === "start"
    ? `fusermount3 ${failure.message}. Install the package fuse3`
    : failure.stderr.trim() || `fusermount3 ${failure.message}`;
  return new FirnError(
    "mount-failed",
    `Cannot mount on ${folder}: ${reason}. \`firn ui\` lets you browse without a mount.`,
  );
}

/** A mounted folder. Disposing of it unmounts, also while programs have files open there. */
export class FuseDevice implements AsyncDisposable {
  readonly #watched: Int32Array;
  #waiting?: Promise<void>;

  private constructor(
    private readonly calls: Calls,
    private readonly descriptor: number,
    private readonly folder: string,
    private readonly cleanUp: AsyncDisposableStack,
  ) {
    this.#watched = watched(descriptor);
  }

  /** `folder` is absolute. */
  static async mount(folder: string, { env, allowOther }: DeviceOptions): Promise<FuseDevice> {
    loadLibc();
    await using cleanUp = new AsyncDisposableStack();
    const { symbols: calls } = cleanUp.adopt(Deno.dlopen("libc.so.6", SYMBOLS), (library) => library.close());
    const sockets = new Int32Array(2);
    if (calls.socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) < 0) {
      throw systemError(errno[0], "mount on", folder);
    }
    const [ours, theirs] = sockets;
    calls.fcntl(ours, F_SETFD, FD_CLOEXEC);
    // Whoever mounts has the key, so permissions need checking only if others may enter.
    const options = "ro,nosuid,nodev,fsname=firn,subtype=firn,auto_unmount" +
      (allowOther ? ",allow_other,default_permissions" : "");
    const helper = readChild(["fusermount3", "-o", options, "--", folder], {
      ...{ env: { ...env, _FUSE_COMMFD: String(theirs) }, timeout: Infinity },
      ...{ maxBytes: 4096, keepsStderr: true },
    }).catch((failure) => failure);
    // The helper has been started by now, and no other child can inherit this end.
    calls.close(theirs);
    cleanUp.defer(async () => {
      calls.close(ours);
      await helper;
    });
    while (await calls.pollLater(watched(ours), 1n, -1) < 0);
    const received = receiveDescriptor(calls, ours);
    if (received === undefined) throw refusal(folder, await helper);
    // The helper unmounts only what is dead already. A killed process loses its highest descriptors first.
    const descriptor = calls.fcntl(received, F_DUPFD_CLOEXEC, ours + 1);
    calls.close(received);
    if (descriptor < 0) throw systemError(errno[0], "mount on", folder);
    cleanUp.defer(() => void calls.close(descriptor));
    calls.fcntl(descriptor, F_SETFL, O_NONBLOCK);
    return new FuseDevice(calls, descriptor, folder, cleanUp.move());
  }

  /** Takes the next request without waiting. Returns its length, or 0 if there is none. */
  read(into: Uint8Array): number | "unmounted" {
    const length = this.calls.read(this.descriptor, into, BigInt(into.length));
    if (length >= 0) return length;
    const code = errno[0];
    if (code === ENODEV || code === ECONNABORTED) return "unmounted";
    if (code === EAGAIN || code === EINTR || code === ENOENT) return 0;
    throw systemError(code, "serve", this.folder);
  }

  /** A write fails only if nobody waits for the reply any more, or if the kernel has failed the request itself. */
  write(reply: Uint8Array, length: number): void {
    this.calls.write(this.descriptor, reply, BigInt(length));
  }

  /** Blocks this thread for up to a millisecond. A busy program asks again sooner than a thread would wake. */
  hasRequestSoon(): boolean {
    return this.calls.poll(this.#watched, 1n, 1) > 0;
  }

  /** Settles when a request may have come. */
  wait(): Promise<void> {
    return this.#waiting ??= this.calls.pollLater(watched(this.descriptor), 1n, LONGEST_WAIT_MS)
      .then(() => this.#waiting = undefined);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#waiting;
    await this.cleanUp.disposeAsync();
  }
}
