// OpenSSH's server on loopback, with its own config, keys and known hosts.
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { shell } from "./sandbox.ts";

export const SSHD = "/usr/sbin/sshd";
export const SFTP_SERVER = "/usr/lib/openssh/sftp-server";
/** For `testWith`. */
export const NEEDS_SSHD = ["root", "ssh", SSHD, SFTP_SERVER];

export async function freePort() {
  const server = createServer();
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

export type Sshd = Awaited<ReturnType<typeof startSshd>>;

export async function startSshd() {
  const folder = Deno.makeTempDirSync({ prefix: "firn-sshd-" });
  const port = await freePort();
  shell(
    `cd "$1"; mkdir -p /run/sshd
    for key in host key stranger; do ssh-keygen -q -t ed25519 -N "" -f $key; done
    echo "firn-test $(cat host.pub)" > known_hosts`,
    folder,
  );
  Deno.writeTextFileSync(
    `${folder}/sshd_config`,
    `ListenAddress 127.0.0.1:${port}
    HostKey ${folder}/host
    AuthorizedKeysFile ${folder}/key.pub
    PidFile none
    StrictModes no
    UsePAM no
    PermitUserRC no
    PasswordAuthentication no
    KbdInteractiveAuthentication no
    KexAlgorithms curve25519-sha256
    MaxStartups 100
    LogLevel INFO
    Subsystem sftp internal-sftp\n`,
  );
  const child = new Deno.Command(SSHD, { args: ["-D", "-e", "-f", `${folder}/sshd_config`], stderr: "piped" })
    .spawn();
  const log = child.stderr.pipeThrough(new TextDecoderStream()).getReader();
  for (let said = ""; !said.includes("Server listening");) {
    const { value } = await log.read();
    if (value === undefined) throw new Error(`sshd did not start: ${said}`);
    said += value;
  }
  const draining = (async () => {
    while (!(await log.read()).done);
  })();

  /** An ssh that reads nothing of this user's own. `key` and `knownHosts` are files in `folder`. */
  const command = ({ key = "key", knownHosts = "known_hosts" } = {}) =>
    `ssh -F /dev/null -i ${folder}/${key} -oIdentitiesOnly=yes -oIdentityAgent=none -oHostKeyAlias=firn-test ` +
    `-oUserKnownHostsFile=${folder}/${knownHosts} -oGlobalKnownHostsFile=/dev/null`;
  return {
    folder,
    port,
    command,
    env: { PATH: Deno.env.get("PATH"), FIRN_SSH_COMMAND: command() },
    location: (path, atPort = port) => `sftp://${userInfo().username}@127.0.0.1:${atPort}${path}`,
    async [Symbol.asyncDispose]() {
      child.kill();
      await child.status;
      await log.cancel();
      await draining;
      Deno.removeSync(folder, { recursive: true });
    },
  };
}
