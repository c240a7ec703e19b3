// The ways to sign in to S3. The SDK's own chain is not used: it reads the variables of the process, goes round
// firn's proxy and trust, hands firn's secrets to child processes, and ends at the instance metadata address.
import { AssumeRoleCommand, AssumeRoleWithWebIdentityCommand, STSClient } from "aws-sdk";
import { fromUtf8, KiB } from "../../base/buffers.ts";
import { ChildFailure, readChild } from "../../base/child_process.ts";
import { MINUTE } from "../../base/time.ts";
import { readTextFile } from "../../files/text_file.ts";
import { askGitHub, complaintOf, type Send } from "../net/sign_in.ts";
import { NetworkFailure } from "../net/pacing.ts";
import { isBusy, isRefusal, Refusal } from "../net/refusal.ts";
import {
  type Environment,
  expandHome,
  isLoopback,
  type SIGN_INS,
  type StoreOptions,
} from "../store_options.ts";
import { CLIENT_SETTINGS, type Sending } from "./sdk_client.ts";
import { type AwsSettings, type Profile, signInError } from "./settings.ts";

export interface Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}

type Method = typeof SIGN_INS.S3[number];

/** Credentials as AWS's services and programs spell them. */
interface Issued {
  AccessKeyId?: string;
  SecretAccessKey?: string;
  SessionToken?: string;
  Token?: string;
  Expiration?: Date | string;
}

const INSTANCE_METADATA = "http://169.254.169.254";
const CONTAINER_METADATA = "http://169.254.170.2";
const MAX_TOKEN_BYTES = 256 * KiB;

/** One sign-in. */
export class SignIn {
  /** Whatever is put in `secrets` is kept out of messages. */
  constructor(
    private readonly settings: AwsSettings,
    private readonly options: StoreOptions,
    private readonly send: Send,
    private readonly secrets: Set<string>,
  ) {}

  async by(method: Method | undefined): Promise<Credentials> {
    const credentials = await this.#by(method);
    for (const secret of [credentials.secretAccessKey, credentials.sessionToken]) {
      if (secret) this.secrets.add(secret);
    }
    const { accessKeyId, secretAccessKey, sessionToken = "" } = credentials;
    if (!/[^!-~]/.test(accessKeyId + secretAccessKey + sessionToken)) return credentials;
    throw signInError("the key has a space or another character that no key has. Copy it again.");
  }

  /** With no method it never takes the instance's role: that would reach the metadata address unasked. */
  async #by(method: Method | undefined): Promise<Credentials> {
    const { settings } = this;
    const has = (name: string): boolean => settings.variable(name) !== undefined;
    if (method === "instance-role") return await this.#fromHost();
    if (method === "github-oidc") return await this.#fromGitHub();
    if (method === "key" || (!method && (has("AWS_ACCESS_KEY_ID") || has("AWS_SECRET_ACCESS_KEY")))) {
      return this.#fromVariables();
    }
    if (method || settings.namesProfile) return await this.#fromProfile(settings.profileName);
    if (has("AWS_ROLE_ARN")) {
      const file = settings.variable("AWS_WEB_IDENTITY_TOKEN_FILE");
      if (file) return await this.#withWebToken(this.#role(), this.#readToken(file));
      if (has("ACTIONS_ID_TOKEN_REQUEST_URL")) return await this.#fromGitHub();
      throw signInError(
        'AWS_ROLE_ARN is set, but there is no OIDC token. A job in GitHub Actions needs "id-token: write". ' +
          "Elsewhere, set AWS_WEB_IDENTITY_TOKEN_FILE.",
      );
    }
    if (settings.profile()) return await this.#fromProfile(settings.profileName);
    throw signInError(`no credentials are set. ${ADVICE}`);
  }

  readonly #need = (name: string): string => {
    const value = this.settings.variable(name);
    if (!value) throw signInError(`${name} is not set.`);
    return value;
  };

  #fromVariables(): Credentials {
    return {
      accessKeyId: this.#need("AWS_ACCESS_KEY_ID"),
      secretAccessKey: this.#need("AWS_SECRET_ACCESS_KEY"),
      sessionToken: this.settings.variable("AWS_SESSION_TOKEN"),
    };
  }

  #role(): Profile {
    return {
      role_arn: this.#need("AWS_ROLE_ARN"),
      role_session_name: this.settings.variable("AWS_ROLE_SESSION_NAME"),
    };
  }

  async #fromGitHub(): Promise<Credentials> {
    const role = this.#role();
    const audience = this.settings.region?.startsWith("cn-") ? "sts.amazonaws.com.cn" : "sts.amazonaws.com";
    const way = { need: this.#need, send: this.send, fail: signInError };
    return await this.#withWebToken(role, await askGitHub(audience, way, this.secrets));
  }

  /** `through` are the profiles whose roles rest on this one. */
  async #fromProfile(name: string, through: string[] = []): Promise<Credentials> {
    const profile = this.settings.profile(name);
    if (!profile) throw signInError(`there is no profile "${name}" in AWS's config or credentials file.`);
    const { aws_access_key_id: accessKeyId, aws_secret_access_key: secretAccessKey } = profile;
    const keys = accessKeyId && secretAccessKey &&
      { accessKeyId, secretAccessKey, sessionToken: profile.aws_session_token };
    if (keys && (through.length > 0 || !profile.role_arn)) return keys;
    if (through.includes(name)) throw signInError(`the source_profile of "${name}" leads back to it.`);
    if (profile.role_arn && profile.web_identity_token_file) {
      return await this.#withWebToken(profile, this.#readToken(profile.web_identity_token_file));
    }
    if (profile.mfa_serial || profile.sso_session || profile.sso_start_url || profile.login_session) {
      // The CLI keeps the session that the user has opened with it.
      const command = ["aws", "configure", "export-credentials", `--profile=${name}`, "--format=process"];
      // It would ask the instance metadata address for a region.
      const env = profile.credential_source ? {} : { AWS_EC2_METADATA_DISABLED: "true" };
      return await this.#fromProgram(command, `the AWS CLI, which the profile "${name}" needs,`, env);
    }
    if (profile.role_arn) {
      return await this.#assume(profile, await this.#sourceOf(profile, [...through, name]));
    }
    if (!profile.credential_process) throw signInError(`the profile "${name}" has no credentials. ${ADVICE}`);
    const shell = Deno.build.os === "windows" ? ["cmd", "/c"] : ["/bin/sh", "-c"];
    return await this.#fromProgram(
      [...shell, profile.credential_process],
      `the credential_process of "${name}"`,
    );
  }

  async #sourceOf({ source_profile, credential_source }: Profile, through: string[]): Promise<Credentials> {
    if (source_profile) return await this.#fromProfile(source_profile, through);
    if (credential_source === "Environment") return this.#fromVariables();
    // Naming the host in a profile is one way to ask for its role.
    if (credential_source === "Ec2InstanceMetadata" || credential_source === "EcsContainer") {
      return await this.#fromHost();
    }
    throw signInError(
      `the profile "${through.at(-1)}" has a role_arn, but no source_profile or credential_source.`,
    );
  }

  async #fromProgram(command: string[], subject: string, more: Environment = {}): Promise<Credentials> {
    const { passEnv, signal } = this.options;
    const env = { ...this.options.env, ...more };
    const output = await readChild(command, {
      ...{ env, passEnv, signal, timeout: MINUTE, maxBytes: MAX_TOKEN_BYTES, keepsStderr: true },
      rawArguments: command[0] === "cmd",
    }).catch((error) => {
      if (!(error instanceof ChildFailure)) throw error;
      const reason = `${subject} ${complaintOf(error)}`;
      throw error.kind === "timeout" ? new NetworkFailure(reason) : signInError(`${reason}.`);
    });
    return parseIssued(fromUtf8(output), subject);
  }

  /** A container's role where the host offers one, and else the instance's. */
  async #fromHost(): Promise<Credentials> {
    const { settings } = this;
    const path = settings.variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const url = path ? CONTAINER_METADATA + path : settings.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (url) {
      const file = settings.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
      const token = file ? this.#readToken(file) : settings.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
      if (token) this.secrets.add(token);
      const text = await askHost(this.send, "GET", url, token ? { authorization: token } : {});
      return parseIssued(text, "the container's host");
    }
    if (settings.variable("AWS_EC2_METADATA_DISABLED")?.toLowerCase() === "true") {
      throw signInError("AWS_EC2_METADATA_DISABLED forbids asking for the instance's role.");
    }
    return await askInstance(
      this.send,
      settings.variable("AWS_EC2_METADATA_SERVICE_ENDPOINT") ?? INSTANCE_METADATA,
    );
  }

  #readToken(path: string): string {
    const token = readTextFile(expandHome(path, this.options.env), "the token file", MAX_TOKEN_BYTES).trim();
    if (!token) throw signInError(`the token file ${path} is empty.`);
    this.secrets.add(token);
    return token;
  }

  #withWebToken(role: Profile, WebIdentityToken: string): Promise<Credentials> {
    const command = new AssumeRoleWithWebIdentityCommand({ ...roleRequest(role), WebIdentityToken });
    return this.#askSts(role, undefined, (client, sending) => client.send(command, sending));
  }

  #assume(role: Profile, source: Credentials): Promise<Credentials> {
    const command = new AssumeRoleCommand({ ...roleRequest(role), ExternalId: role.external_id });
    return this.#askSts(role, source, (client, sending) => client.send(command, sending));
  }

  async #askSts(
    role: Profile,
    source: Credentials | undefined,
    ask: (client: STSClient, sending: Sending) => Promise<{ Credentials?: Issued }>,
  ): Promise<Credentials> {
    const endpoint = this.settings.endpoint("sts");
    if (endpoint?.startsWith("http:") && !isLoopback(new URL(endpoint))) {
      throw signInError(
        "a role's secret would come over plain http://. Set AWS_ENDPOINT_URL_STS to an https:// URL.",
      );
    }
    for (const secret of [source?.secretAccessKey, source?.sessionToken]) {
      if (secret) this.secrets.add(secret);
    }
    const client = new STSClient({
      ...CLIENT_SETTINGS,
      endpoint,
      region: this.settings.region ?? "us-east-1",
      // A request with a web token is not signed, but a client without credentials would look for some.
      credentials: source ?? { accessKeyId: "", secretAccessKey: "" },
    });
    try {
      return fromIssued((await ask(client, { send: this.send })).Credentials, "STS");
    } catch (error) {
      if (isRefusal(error, "Throttling", "IDPCommunicationError")) throw new NetworkFailure(error.message);
      if (!(error instanceof Refusal) || isBusy(error)) throw error;
      throw signInError(
        `${role.role_arn} was refused: ${(error as Error).message}. Check the role's trust policy.`,
      );
    }
  }
}

const ADVICE =
  "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE. On EC2 or ECS, use --auth instance-role.";

function roleRequest(
  role: Profile,
): { RoleArn: string | undefined; RoleSessionName: string; DurationSeconds?: number } {
  return {
    RoleArn: role.role_arn,
    RoleSessionName: role.role_session_name ?? "firn",
    DurationSeconds: Number(role.duration_seconds) || undefined,
  };
}

async function askHost(
  send: Send,
  method: string,
  url: string,
  headers: Record<string, string>,
): Promise<string> {
  // The service answers only this machine, so no proxy can reach it.
  const { status, text } = await send({ method, url, headers, direct: true });
  if (status === 200) return text;
  throw signInError(`${new URL(url).host} answered ${status}. Check that this machine has a role.`);
}

/** Asks the instance metadata service at `endpoint`, in version 2 of its protocol. */
export async function askInstance(send: Send, endpoint: string): Promise<Credentials> {
  const base = `${endpoint.replace(/\/+$/, "")}/latest`;
  const token = await askHost(send, "PUT", `${base}/api/token`, {
    "x-aws-ec2-metadata-token-ttl-seconds": "60",
  });
  const read = (path: string): Promise<string> =>
    askHost(send, "GET", `${base}/meta-data/iam/security-credentials/${path}`, {
      "x-aws-ec2-metadata-token": token,
    });
  return parseIssued(await read(encodeURIComponent((await read("")).trim())), "the instance");
}

function parseIssued(text: string, subject: string): Credentials {
  let issued: Issued | undefined;
  try {
    issued = JSON.parse(text);
  } catch {
    // The parser's message would quote the text, and so perhaps a secret.
  }
  return fromIssued(issued, subject);
}

function fromIssued(issued: Issued | undefined, subject: string): Credentials {
  const { AccessKeyId: accessKeyId, SecretAccessKey: secretAccessKey, SessionToken, Token, Expiration } =
    issued ?? {};
  if (typeof accessKeyId !== "string" || typeof secretAccessKey !== "string") {
    throw signInError(`${subject} gave no credentials.`);
  }
  const expiration = Expiration ? new Date(Expiration) : undefined;
  return { accessKeyId, secretAccessKey, sessionToken: SessionToken ?? Token, expiration };
}
