// Real file systems for tests, each mounted for one test alone:
//
//   testWith(needsOf("exfat"), "...", async () => {
//     using box = new Sandbox();
//     using disk = new Mount("exfat", box.path("disk"));
//     await box.firn(["restore", disk.path]);
//     disk.remount();
//   });
import { join } from "node:path";
import { shell } from "./sandbox.ts";

const SFTP_SERVER = "/usr/lib/openssh/sftp-server";
const LOOP = "/dev/loop-control";

/** In the scripts, $1 is the backing folder or image, $2 the mount point, $3 the size, and $4 the options. */
const KINDS = {
  tmpfs: { needs: ["mounting"], mount: 'mount -t tmpfs -o "size=$3,mode=755,$4" tmpfs "$2"' },
  ext4: {
    needs: ["mounting", LOOP, "mkfs.ext4"],
    format: "mkfs.ext4 -q",
    mount: 'mount -t ext4 -o "loop,$4" "$1" "$2"',
  },
  exfat: {
    needs: ["FUSE", LOOP, "mkfs.exfat", "mount.exfat-fuse"],
    format: "mkfs.exfat",
    mount: 'mount -t exfat-fuse -o "loop,$4" "$1" "$2"',
  },
  ntfs: {
    needs: ["FUSE", LOOP, "mkntfs", "ntfs-3g"],
    format: "mkntfs -qQF",
    mount: 'mount -t ntfs-3g -o "loop,$4" "$1" "$2"',
  },
  bindfs: { needs: ["FUSE", "bindfs"], mount: 'bindfs $4 "$1" "$2"' },
  // The mount is awaited here, because rclone's own --daemon looks only once a second.
  rclone: {
    needs: ["FUSE", "rclone", "fusermount3"],
    mount: `rclone mount --config /dev/null --cache-dir "$1.cache" $4 "$1" "$2" &
      until mountpoint -q "$2"; do kill -0 $!; sleep 0.05; done`,
  },
  // In place of ssh, sshfs starts the server itself, and talks to it through a pipe.
  sshfs: {
    needs: ["FUSE", "sshfs", SFTP_SERVER],
    mount: `printf '#!/bin/sh\\nexec ${SFTP_SERVER}\\n' > "$1.ssh"; chmod +x "$1.ssh"
      sshfs -o "ssh_command=$1.ssh" $4 "localhost:$1" "$2"`,
  },
};

/** What `testWith` must be given for a test that mounts these kinds. */
export function needsOf(...kinds: (keyof typeof KINDS)[]) {
  return [...new Set(kinds.flatMap((kind) => KINDS[kind].needs))];
}

export class Mount {
  /** The folder that bindfs, rclone or sshfs shows, or the disk image of ext4, exFAT or NTFS. */
  readonly backing: string;
  readonly #folder = Deno.makeTempDirSync({ prefix: "firn-mount-" });
  #isMounted = false;

  /**
   * Mounts an empty file system on `path`, which is created if need be. `size` is for tmpfs and the disk
   * images. `options` are those of `mount -o` for these, such as "ro", and the program's own flags for the
   * rest, such as "--chmod-ignore". With `image`, a copy of that disk image is mounted.
   */
  constructor(
    readonly kind: keyof typeof KINDS,
    readonly path: string,
    readonly settings: { size?: string; options?: string; image?: string } = {},
  ) {
    this.backing = join(this.#folder, "backing");
    Deno.mkdirSync(path, { recursive: true });
    const { format } = KINDS[kind];
    try {
      if (settings.image) shell('cp --sparse=always "$1" "$2"', settings.image, this.backing);
      else if (format) this.#run(`truncate -s "$3" "$1"; ${format} "$1"`);
      else Deno.mkdirSync(this.backing);
      this.mount();
    } catch (error) {
      Deno.removeSync(this.#folder, { recursive: true });
      throw error;
    }
  }

  mount(options = this.settings.options) {
    this.#run(KINDS[this.kind].mount, options);
    this.#isMounted = true;
  }

  /** A tmpfs loses its files here. The other kinds keep them. */
  unmount() {
    this.#run('umount "$2"');
    this.#isMounted = false;
  }

  /** Mounts the same files anew, so that nothing comes from a cache. A tmpfs only takes the new options. */
  remount(options = this.settings.options) {
    if (this.kind === "tmpfs") return this.#run('mount -o "remount,$4" "$2"', options);
    this.unmount();
    this.mount(options);
  }

  /** Output goes to a file, because a program that stays in the background would hold a pipe open. */
  #run(script: string, options = "") {
    const logged = `trap 'cat "$5" >&2' EXIT; (\n${script}\n) </dev/null >"$5" 2>&1`;
    shell(logged, this.backing, this.path, this.settings.size ?? "32M", options, join(this.#folder, "log"));
  }

  [Symbol.dispose]() {
    // Lazily, because a test that failed may have left a file open.
    if (this.#isMounted) this.#run('umount "$2" || umount -l "$2"');
    Deno.removeSync(this.#folder, { recursive: true });
  }
}
