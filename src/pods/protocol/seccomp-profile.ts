/** A seccomp profile, as the OCI runtime specification writes it. */
export interface SeccompProfile {
  defaultAction: SeccompAction;
  defaultErrnoRet?: number;
  /** Beside the host's own. */
  architectures?: string[];
  syscalls: SeccompRule[];
}

export interface SeccompRule {
  /** A name that an architecture lacks is passed over. */
  names: string[];
  action: SeccompAction;
  errnoRet?: number;
  /** All of them must hold. */
  args?: SeccompCondition[];
}

export interface SeccompCondition {
  index: number;
  op: (typeof seccompComparisons)[number];
  /** In decimal, since JSON's numbers have fewer than 64 bits. For `SCMP_CMP_MASKED_EQ` it is the mask. */
  value: string;
  valueTwo?: string;
}

/** With what a filter returns for each. */
export const seccompActions = {
  SCMP_ACT_KILL_PROCESS: 0x80000000,
  SCMP_ACT_KILL_THREAD: 0,
  SCMP_ACT_KILL: 0,
  SCMP_ACT_TRAP: 0x30000,
  SCMP_ACT_ERRNO: 0x50000,
  SCMP_ACT_NOTIFY: 0x7fc00000,
  SCMP_ACT_TRACE: 0x7ff00000,
  SCMP_ACT_LOG: 0x7ffc0000,
  SCMP_ACT_ALLOW: 0x7fff0000,
};

export type SeccompAction = keyof typeof seccompActions;

export const seccompComparisons = [
  "SCMP_CMP_EQ",
  "SCMP_CMP_NE",
  "SCMP_CMP_LT",
  "SCMP_CMP_LE",
  "SCMP_CMP_GT",
  "SCMP_CMP_GE",
  "SCMP_CMP_MASKED_EQ",
] as const;
