/**
 * The launcher is a static program of thirty instructions that makes system calls on request. Node.js cannot call
 * pipe, mount or execve, a shell would not pass every variable as it is, and users need not have a compiler.
 *
 * It sends one reply at start, then for ever reads a request from descriptor 3, makes the call, and replies:
 *
 *   request: length of data (at least 1), number of the call, five arguments, each 64 bits; then the data
 *   reply:   the result, and the first 8 bytes of the data as the call left them
 *
 * The request is read to `requestAddress`, so arguments can point into its data. At the end of input it exits with 126.
 */

import { abis } from "./system-calls.ts";

export const requestAddress = 0x500000;
export const headerBytes = 56;
export const replyBytes = 16;
/** Linux starts no program with more than 6 MiB of arguments. Pages that are not used cost nothing. */
export const maxRequestBytes = 16 * 1024 * 1024;

const x64 = `
  bb00005000              mov ebx, 0x500000
  b801000000    reply:    mov eax, 1
  bf03000000              mov edi, 3
  488d7330                lea rsi, [rbx+48]
  ba10000000              mov edx, 16
  0f05                    syscall
  4889de                  mov rsi, rbx
  ba38000000              mov edx, 56
  e82c000000              call receive
  488d7338                lea rsi, [rbx+56]
  488b13                  mov rdx, [rbx]
  e820000000              call receive
  488b4308                mov rax, [rbx+8]
  488b7b10                mov rdi, [rbx+16]
  488b7318                mov rsi, [rbx+24]
  488b5320                mov rdx, [rbx+32]
  4c8b5328                mov r10, [rbx+40]
  4c8b4330                mov r8, [rbx+48]
  0f05                    syscall
  48894330                mov [rbx+48], rax
  ebb2                    jmp reply
  b82d000000    receive:  mov eax, 45
  bf03000000              mov edi, 3
  41ba00010000            mov r10d, 0x100
  4531c0                  xor r8d, r8d
  4531c9                  xor r9d, r9d
  0f05                    syscall
  4839d0                  cmp rax, rdx
  7501                    jne quit
  c3                      ret
  b83c000000    quit:     mov eax, 60
  bf7e000000              mov edi, 126
  0f05                    syscall`;

const arm64 = `
  130aa0d2                mov x19, #0x500000
  080880d2      reply:    mov x8, #64
  600080d2                mov x0, #3
  61c20091                add x1, x19, #48
  020280d2                mov x2, #16
  010000d4                svc #0
  e10313aa                mov x1, x19
  020780d2                mov x2, #56
  0a000094                bl receive
  61e20091                add x1, x19, #56
  620240f9                ldr x2, [x19]
  07000094                bl receive
  688240a9                ldp x8, x0, [x19, #8]
  618a41a9                ldp x1, x2, [x19, #24]
  639242a9                ldp x3, x4, [x19, #40]
  010000d4                svc #0
  601a00f9                str x0, [x19, #48]
  f0ffff17                b reply
  e81980d2      receive:  mov x8, #207
  600080d2                mov x0, #3
  032080d2                mov x3, #0x100
  040080d2                mov x4, #0
  050080d2                mov x5, #0
  010000d4                svc #0
  1f0002eb                cmp x0, x2
  41000054                b.ne quit
  c0035fd6                ret
  a80b80d2      quit:     mov x8, #93
  c00f80d2                mov x0, #126
  010000d4                svc #0`;

export const machines = { x64: { elfMachine: 62, listing: x64 }, arm64: { elfMachine: 183, listing: arm64 } };

export type SystemCall =
  | "bind"
  | "capset"
  | "chdir"
  | "chroot"
  | "clone"
  | "close"
  | "dup3"
  | "execve"
  | "exit"
  | "fchdir"
  | "fchown"
  | "fchownat"
  | "fcntl"
  | "fsconfig"
  | "fsmount"
  | "fsopen"
  | "ioctl"
  | "mkdirat"
  | "mknodat"
  | "mount"
  | "move_mount"
  | "openat"
  | "pidfd_getfd"
  | "pidfd_open"
  | "pipe2"
  | "ppoll"
  | "prctl"
  | "prlimit64"
  | "ptrace"
  | "read"
  | "rt_sigaction"
  | "rt_sigprocmask"
  | "seccomp"
  | "sendmsg"
  | "setgroups"
  | "sethostname"
  | "setns"
  | "setresgid"
  | "setresuid"
  | "setsid"
  | "setsockopt"
  | "socket"
  | "statx"
  | "symlinkat"
  | "umask"
  | "umount2"
  | "unlinkat"
  | "unshare"
  | "wait4"
  | "write";
export type Architecture = keyof typeof machines;

export function hostArchitecture(): Architecture {
  if (process.arch === "x64" || process.arch === "arm64") return process.arch;
  throw new Error(`pods run on x86-64 and arm64 hosts only, and this one is ${process.arch}`);
}

export function systemCallNumber(name: SystemCall, architecture: Architecture): number {
  return abis[architecture].numbers.get(name) as number;
}

/** Little-endian integers, each given as its size in bytes and its value. */
function pack(...fields: [size: 2 | 4 | 8, value: number][]): Buffer {
  return Buffer.concat(
    fields.map(([size, value]) => {
      const field = Buffer.alloc(size);
      field.writeUIntLE(value, 0, Math.min(size, 6));
      return field;
    }),
  );
}

/** The launcher as an ELF executable: its header, a segment of code, a zeroed one for requests, and the code. */
export function launcherProgram(architecture: Architecture): Buffer {
  const { elfMachine, listing } = machines[architecture];
  const code = Buffer.from(listing.replace(/^\s*(\w+).*$/gm, "$1").replaceAll("\n", ""), "hex");
  const [loadAddress, elfHeaderBytes, segmentBytes, segmentCount] = [0x400000, 64, 56, 2];
  const codeOffset = elfHeaderBytes + segmentCount * segmentBytes;
  const fileBytes = codeOffset + code.length;
  const [executable, loadable, readExecute, readWrite] = [2, 1, 5, 6];
  const segment = (flags: number, address: number, inFile: number, inMemory: number): Buffer =>
    pack([4, loadable], [4, flags], [8, 0], [8, address], [8, address], [8, inFile], [8, inMemory], [8, 0x10000]);
  return Buffer.concat([
    Buffer.from("\x7fELF\x02\x01\x01".padEnd(16, "\0"), "latin1"),
    pack([2, executable], [2, elfMachine], [4, 1], [8, loadAddress + codeOffset], [8, elfHeaderBytes], [8, 0], [4, 0]),
    pack([2, elfHeaderBytes], [2, segmentBytes], [2, segmentCount], [2, 0], [2, 0], [2, 0]),
    segment(readExecute, loadAddress, fileBytes, fileBytes),
    segment(readWrite, requestAddress, 0, maxRequestBytes),
    code,
  ]);
}
