// The types of file system that firn treats differently: remote ones, FAT, the kernel's, and its own mounts.
import { readFileSync, statfsSync } from "node:fs";

const FUSE = 0x65735546;

/** The numbers by which Linux's `statfs` names network, cluster and FUSE file systems. */
export const REMOTE_TYPES: ReadonlySet<number> = new Set(Object.values({
  afs: 0x6b414653,
  beegfs: 0x19830326,
  ceph: 0x00c36400,
  cifs: 0xff534d42,
  coda: 0x73757245,
  fuse: FUSE,
  gfs2: 0x01161970,
  gpfs: 0x47504653,
  lustre: 0x0bd00bd0,
  nfs: 0x6969,
  ocfs2: 0x7461636f,
  openafs: 0x5346414f,
  plan9: 0x01021997,
  smb: 0x517b,
  smb2: 0xfe534d42,
  virtualbox: 0x786f4256,
}));

/** These store no inodes and no ctime. */
export const FAT_TYPES: ReadonlySet<number | undefined> = new Set(Object.values({
  exfat: 0x2011bab0,
  msdos: 0x4d44,
}));

/** These show the state of the running kernel, and hold nothing that could be restored. */
export const KERNEL_TYPES: ReadonlySet<number | undefined> = new Set(Object.values({
  binfmt: 0x42494e4d,
  bpf: 0xcafe4a11,
  cgroup: 0x27e0eb,
  cgroup2: 0x63677270,
  configfs: 0x62656570,
  debugfs: 0x64626720,
  devpts: 0x1cd1,
  efivarfs: 0xde5e81e4,
  fusectl: 0x65735543,
  hugetlbfs: 0x958458f6,
  mqueue: 0x19800202,
  nfsd: 0x6e667364,
  proc: 0x9fa0,
  pstore: 0x6165676c,
  rpcPipefs: 0x67596969,
  securityfs: 0x73636673,
  selinuxfs: 0xf97cff8c,
  sysfs: 0x62656572,
  tracefs: 0x74726163,
}));

/** The number of the type of the file system that holds `path`. Undefined where the system does not say. */
export function volumeType(path: string): number | undefined {
  try {
    return Deno.build.os === "linux" ? statfsSync(path).type : undefined;
  } catch {
    // Whatever reads the path next will meet the same fault, and name it.
    return undefined;
  }
}

/** Whether `firn mount` serves this mount point. To `statfs`, all FUSE file systems look the same. */
export function isFirnMount(path: string): boolean {
  if (volumeType(path) !== FUSE) return false;
  const listed = path.replace(/[ \t\n\\]/g, (sign) => `\\${sign.charCodeAt(0).toString(8).padStart(3, "0")}`);
  try {
    return readFileSync("/proc/self/mounts", "utf8").includes(` ${listed} fuse.firn `);
  } catch {
    // Without /proc it is archived like any other mount.
    return false;
  }
}
