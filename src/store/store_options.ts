// What a store is opened with, and what a kind of store must offer to be opened.
import { homedir } from "node:os";
import { UsageError } from "../base/errors.ts";
import type { Store } from "./store.ts";
import type { Tariff } from "./tariff.ts";

/** The ways to sign in to each cloud. */
export const SIGN_INS = {
  Azure: ["key", "sas", "cli", "managed-identity", "service-principal", "github-oidc"],
  S3: ["key", "profile", "instance-role", "github-oidc"],
} as const;
export const AUTH_METHODS = [...new Set([...SIGN_INS.Azure, ...SIGN_INS.S3])];
export type AuthMethod = typeof AUTH_METHODS[number];

export type Environment = Record<string, string | undefined>;

export interface RetryEvent {
  /** A whole sentence, free of secrets. */
  reason: string;
  waitMs: number;
  /** How much longer the store will keep trying. */
  remainingMs: number;
}

export interface StoreOptions {
  env: Environment;
  /** The secret variables that a program which the store starts may have. */
  passEnv?: readonly string[];
  signal: AbortSignal;
  /** Inferred from the environment if absent. */
  auth?: AuthMethod;
  /** How long an outage to ride out, in milliseconds. 15 minutes by default. */
  retryFor?: number;
  /** Bytes a second, over all connections. */
  uploadLimit?: number;
  downloadLimit?: number;
  /** The most requests at once. */
  connections?: number;
  /** A PEM file of further certificate authorities to trust. */
  caFile?: string;
  /** A shell's line that stands for `ssh`, and the folder that it runs in. */
  sshCommand?: string;
  sshDirectory?: string;
  /** Present where a program that the store starts may ask on the terminal. It does so during `work`. */
  lendTerminal?<Result>(work: () => Promise<Result>): Promise<Result>;
  onRetry?: (event: RetryEvent) => void;
  /** Shorter waits than suit a real network. */
  timing?: Partial<Timing>;
}

/** All in milliseconds. */
export interface Timing {
  /** The wait after a first failure. It doubles with each further one. */
  firstWait: number;
  /** A transfer that moves no byte for this long is cut and tried again. */
  stall: number;
  /** How long to try a host that has never answered. */
  firstContact: number;
}

/** A variable without the line end or quotes that an env file leaves on it. Empty counts as unset. */
export function readVariable(env: Environment, name: string): string | undefined {
  return env[name]?.trim().replace(/^(["'])(.*)\1$/s, "$2") || undefined;
}

/** Returns the method that the user has chosen, if any. Fails if it is another cloud's. */
export function authMethodFor<Cloud extends keyof typeof SIGN_INS>(
  cloud: Cloud,
  { auth }: StoreOptions,
): typeof SIGN_INS[Cloud][number] | undefined {
  const methods: readonly AuthMethod[] = SIGN_INS[cloud];
  if (auth === undefined || methods.includes(auth)) return auth;
  throw new UsageError("bad-value", `${cloud} has no --auth ${auth}. Use one of: ${methods.join(", ")}.`);
}

/** Undefined for a user with no HOME and no entry in /etc/passwd, as in many containers. */
export function homeDirectory(env: Environment): string | undefined {
  return env.HOME || homedir() || undefined;
}

/** Replaces the `~` at the start of a path that no shell has expanded. */
export function expandHome(path: string, env: Environment): string {
  return path.replace(/^~(?=$|[\\/])/, () => {
    const home = homeDirectory(env);
    if (home) return home;
    throw new UsageError("bad-value", `Cannot find ${path}: this user has no home folder. Set HOME.`);
  });
}

/** A kind of store that a URL names. */
export interface StoreKind<Parsed extends { kind: string; display: string }> {
  /** Such as `https`. */
  schemes: readonly string[];
  /** Whether its URLs may name a user. Its parser must then refuse a password. */
  takesUser?: boolean;
  /** How its locations are written, for a message. */
  forms: readonly string[];
  /** Where a sign-in may read files: a folder in the user's home, and the variables that name others. */
  credentials: { folder: string; variables: readonly string[] };
  /** The prices of a cloud with tiers. They also tell the settings its priorities and its currency. */
  tariff?(region?: string): Tariff;
  /** Fails with `badLocation`. `forms` is a sentence on how all kinds are written. `display` holds no secret. */
  parse(url: URL, forms: string): Parsed;
  /** Makes no request and creates nothing. */
  open(location: Parsed, options: StoreOptions): Promise<Store>;
}

/** `reason` must not repeat the location, which may hold a secret. */
export function badLocation(reason: string, advice = ""): UsageError {
  return new UsageError("bad-location", `Cannot use the repository's location: ${reason} ${advice}`.trim());
}

export function isLoopback(url: URL): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);
}
