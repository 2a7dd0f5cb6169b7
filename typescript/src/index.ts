export { Towline, TowlineError, type CallOptions, type Options } from "./client.js";
export type * from "./generated.js";
export { hash, recomputeHashes, verify } from "./hashes.js";
