import { constants } from "node:os";
import type { Isolation } from "../../../protocol/pod-folder.ts";
import type { SeccompProfile, SeccompRule } from "../../../protocol/seccomp-profile.ts";
import type { Launcher } from "../../launcher/launcher.ts";
import * as linux from "../../launcher/linux.ts";
import { headerBytes, replyBytes, requestAddress } from "../../launcher/program.ts";
import { argumentsAre, loadFilter, masked } from "../../launcher/seccomp-filter.ts";

/** What containerd's default profile leaves out for a container that has the usual capabilities. */
const refused = `
  mount umount umount2 pivot_root mount_setattr move_mount open_tree open_tree_attr fsconfig fsmount fsopen fspick
  unshare setns sethostname setdomainname quotactl quotactl_fd swapon swapoff acct reboot kexec_load kexec_file_load
  create_module init_module finit_module delete_module query_module get_kernel_syms syslog vhangup
  settimeofday stime clock_settime clock_settime64 iopl ioperm vm86 vm86old
  bpf perf_event_open userfaultfd fanotify_init lookup_dcookie io_uring_setup io_uring_enter io_uring_register
  add_key request_key keyctl open_by_handle_at file_getattr file_setattr kcmp pidfd_getfd process_madvise
  get_mempolicy set_mempolicy set_mempolicy_home_node mbind migrate_pages move_pages
  _sysctl sysfs ustat uselib nfsservctl bdflush personality clone`;

const newNamespaces =
  linux.CLONE_NEWNS |
  linux.CLONE_NEWCGROUP |
  linux.CLONE_NEWUTS |
  linux.CLONE_NEWIPC |
  linux.CLONE_NEWUSER |
  linux.CLONE_NEWPID |
  linux.CLONE_NEWNET;
const [AF_ALG, AF_VSOCK] = [38, 40];
/** Linux's own, its 32-bit form, both with an old version number, and the question which one is set. */
const personalities = [0, 8, 0x20000, 0x20008, 0xffffffff];

function allow(name: string, args: SeccompRule["args"]): SeccompRule {
  return { names: [name], action: "SCMP_ACT_ALLOW", args };
}

export const runtimeDefault: SeccompProfile = {
  defaultAction: "SCMP_ACT_ALLOW",
  architectures: ["SCMP_ARCH_X86"],
  syscalls: [
    allow("clone", [masked(0, newNamespaces, 0)]),
    ...personalities.map((value) => allow("personality", argumentsAre(value))),
    ...[AF_ALG, AF_VSOCK].map((family): SeccompRule => ({
      names: ["socket"],
      action: "SCMP_ACT_ERRNO",
      args: [masked(0, 0xffffffff, family)],
    })),
    // A filter cannot see its flags, and this answer has the C library use `clone`.
    { names: ["clone3"], action: "SCMP_ACT_ERRNO", errnoRet: constants.errno.ENOSYS },
    { names: refused.trim().split(/\s+/), action: "SCMP_ACT_ERRNO" },
  ],
};

/** How the launcher takes its last request, and answers it. */
const launcherCalls = [
  allow("recvfrom", argumentsAre(3, requestAddress, headerBytes)),
  allow("recvfrom", argumentsAre(3, requestAddress + headerBytes)),
  allow("write", argumentsAre(3, requestAddress + headerBytes - 8, replyBytes)),
];

/** Holds the launcher, and all that it becomes, to a profile. `exemptions` come before the profile's own rules. */
export async function applyProfile(
  launcher: Launcher,
  wanted: Isolation["seccomp"],
  exemptions: SeccompRule[],
): Promise<void> {
  if (!wanted) return;
  const profile = wanted === "RuntimeDefault" ? runtimeDefault : wanted;
  await loadFilter(launcher, { ...profile, syscalls: [...launcherCalls, ...exemptions, ...profile.syscalls] }, true);
}
