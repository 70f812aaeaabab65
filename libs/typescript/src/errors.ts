/** Typed errors, and reading them from what the gateway sends. */

import { fromBinary } from "@bufbuild/protobuf";
import { BytesValueSchema, DurationSchema, StringValueSchema } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";

/** A failure with a message for people and a stable `reason` for programs. */
export class RetinueError extends Error {
  /** The name of the gRPC status. */
  static readonly code: string = "INTERNAL";
  readonly code: string;
  readonly reason: string;
  /** How many seconds the server asks the caller to wait. */
  readonly retryAfter: number | undefined;

  constructor(message: string, reason = "", options: { retryAfter?: number; cause?: unknown } = {}) {
    super(message, options);
    this.name = new.target.name;
    this.code = new.target.code;
    this.reason = reason || this.code;
    this.retryAfter = options.retryAfter;
  }
}

export class InvalidArgument extends RetinueError {
  static override readonly code = "INVALID_ARGUMENT";
}
export class NotFound extends RetinueError {
  static override readonly code = "NOT_FOUND";
}
export class AlreadyExists extends RetinueError {
  static override readonly code = "ALREADY_EXISTS";
}
export class FailedPrecondition extends RetinueError {
  static override readonly code = "FAILED_PRECONDITION";
}
export class Aborted extends RetinueError {
  static override readonly code = "ABORTED";
}
export class OutOfRange extends RetinueError {
  static override readonly code = "OUT_OF_RANGE";
}
export class Unauthenticated extends RetinueError {
  static override readonly code = "UNAUTHENTICATED";
}
export class PermissionDenied extends RetinueError {
  static override readonly code = "PERMISSION_DENIED";
}
export class ResourceExhausted extends RetinueError {
  static override readonly code = "RESOURCE_EXHAUSTED";
}
export class Unimplemented extends RetinueError {
  static override readonly code = "UNIMPLEMENTED";
}
export class DataLoss extends RetinueError {
  static override readonly code = "DATA_LOSS";
}
export class DeadlineExceeded extends RetinueError {
  static override readonly code = "DEADLINE_EXCEEDED";
}
export class Unavailable extends RetinueError {
  static override readonly code = "UNAVAILABLE";
}

const KINDS = new Map<Code, typeof RetinueError>([
  [Code.InvalidArgument, InvalidArgument],
  [Code.NotFound, NotFound],
  [Code.AlreadyExists, AlreadyExists],
  [Code.FailedPrecondition, FailedPrecondition],
  [Code.Aborted, Aborted],
  [Code.OutOfRange, OutOfRange],
  [Code.Unauthenticated, Unauthenticated],
  [Code.PermissionDenied, PermissionDenied],
  [Code.ResourceExhausted, ResourceExhausted],
  [Code.Unimplemented, Unimplemented],
  [Code.DataLoss, DataLoss],
  [Code.DeadlineExceeded, DeadlineExceeded],
  [Code.Unavailable, Unavailable],
]);
// Connect's words for a stream that a proxy has ended early.
const CUT_SHORT = /missing EndStreamResponse|incomplete envelope|premature end/;

/** The typed form of a transport's error. Any other error is returned as it is. */
export function fromConnect(error: unknown): unknown {
  if (!(error instanceof ConnectError)) return error;
  if (error.cause instanceof RetinueError) return error.cause;
  // ErrorInfo's reason and RetryInfo's delay are each field 1, so the wrapper types can read them.
  const info = detail(error, "google.rpc.ErrorInfo");
  const retry = detail(error, "google.rpc.RetryInfo");
  // A gateway that shuts down cancels its open calls. A caller's own abort never gets this far.
  const isGone = error.code === Code.Unavailable || error.code === Code.Canceled;
  if (!info && (isGone || CUT_SHORT.test(error.rawMessage))) {
    return new Unavailable(error.rawMessage, "UNREACHABLE");
  }
  const delay = retry && fromBinary(DurationSchema, fromBinary(BytesValueSchema, retry).value);
  const Kind = KINDS.get(error.code) ?? RetinueError;
  return new Kind(error.rawMessage, info && fromBinary(StringValueSchema, info).value, {
    retryAfter: delay && Number(delay.seconds),
  });
}

/** The error in a plain route's response. */
export async function fromResponse(response: Response): Promise<RetinueError> {
  const body: { error?: Partial<Record<"code" | "reason" | "message", string>> } | null = await response
    .json()
    .catch(() => null);
  const { code, reason, message = `HTTP ${response.status}` } = body?.error ?? {};
  if (!code && [429, 502, 503, 504].includes(response.status)) return new Unavailable(message, "UNREACHABLE");
  const Kind = [...KINDS.values()].find((each) => each.code === code) ?? RetinueError;
  return new Kind(message, reason, { retryAfter: Number(response.headers.get("Retry-After")) || undefined });
}

/** Whether the same call may succeed if it is made again later. */
export function isTransient(error: unknown): error is RetinueError {
  return error instanceof Unavailable || hasReason(error, "RATE_LIMITED");
}

export function hasReason(error: unknown, reason: string): boolean {
  return error instanceof RetinueError && error.reason === reason;
}

function detail(error: ConnectError, type: string): Uint8Array | undefined {
  for (const each of error.details) {
    if ("type" in each && each.type === type) return each.value;
  }
  return undefined;
}
