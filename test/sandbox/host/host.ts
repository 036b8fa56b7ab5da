import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Ports } from './ports.ts';

export type Env = Record<string, string | undefined>;

export interface RunOptions {
  input?: string;
  env?: Env;
  allowFailure?: boolean;
}

export interface RunResult {
  stdout: string;
  stderr: string;
  status: number | null;
}

/** A child process with what it has printed. */
export class Child {
  readonly process: ChildProcessWithoutNullStreams;
  /** The exit code, or null after a signal. */
  readonly exited: Promise<number | null>;
  running = true;
  stdout = '';
  stderr = '';

  constructor(process: ChildProcessWithoutNullStreams) {
    this.process = process;
    process.stdout.setEncoding('utf8').on('data', (text: string) => (this.stdout += text));
    process.stderr.setEncoding('utf8').on('data', (text: string) => (this.stderr += text));
    process.on('error', (error) => (this.stderr += error.message));
    // A program may exit without reading its input.
    process.stdin.on('error', () => {});
    this.exited = new Promise((resolve) =>
      process.on('close', (status) => {
        this.running = false;
        resolve(status);
      }),
    );
  }

  end(signal: NodeJS.Signals = 'SIGKILL') {
    this.process.kill(signal);
    return this.exited;
  }
}

/** The directory, ports and processes that one sandbox takes from this machine. None of them outlives it. */
export class Host {
  readonly directory = mkdtempSync(join(tmpdir(), 'reserved-ip-'));
  readonly ports = new Ports();
  readonly #children = new Set<Child>();
  readonly #reaper;
  readonly #reaped;

  /** `otherDirectories` are removed at the end too. */
  constructor(otherDirectories: string[]) {
    const script = fileURLToPath(new URL('reaper.js', import.meta.url));
    // Detached, so that Ctrl-C does not reach it.
    this.#reaper = spawn(process.execPath, [script, this.directory, ...otherDirectories], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.#reaped = once(this.#reaper, 'exit');
  }

  /** Writes a file below the directory and gives its path. */
  write(name: string, content: string) {
    const file = join(this.directory, name);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content, { mode: 0o600 });
    return file;
  }

  /** Only two variables of the caller's are inherited, so no real credentials, kubeconfig or proxy get in. */
  spawn(program: string, args: string[], { env, ipc = false }: { env?: Env; ipc?: boolean } = {}) {
    if (this.#reaper.stdin.writableEnded) throw new Error(`Cannot start ${program}: the sandbox has stopped.`);
    const { PATH, NODE_COMPILE_CACHE } = process.env;
    const child = new Child(
      spawn(program, args, {
        env: { PATH, NODE_COMPILE_CACHE, HOME: this.directory, TMPDIR: this.directory, ...env },
        stdio: ['pipe', 'pipe', 'pipe', ipc ? 'ipc' : 'ignore'],
      }) as ChildProcessWithoutNullStreams,
    );
    this.#children.add(child);
    this.#tellReaper();
    void child.exited.then(() => {
      this.#children.delete(child);
      this.#tellReaper();
    });
    return child;
  }

  async run(program: string, args: string[], { input, env, allowFailure }: RunOptions = {}): Promise<RunResult> {
    const child = this.spawn(program, args, { env });
    child.process.stdin.end(input);
    const status = await child.exited;
    const { stdout, stderr } = child;
    if (status !== 0 && !allowFailure) {
      throw new Error(`${program} ${args.join(' ')} exited with ${status}\n${stdout}${stderr}`);
    }
    return { stdout, stderr, status };
  }

  #tellReaper() {
    const pids = [...this.#children].flatMap((child) => child.process.pid ?? []);
    if (this.#reaper.stdin.writable) this.#reaper.stdin.write(`${JSON.stringify(pids)}\n`);
  }

  async stop() {
    await Promise.all([...this.#children].map((child) => child.end()));
    this.ports.release();
    this.#reaper.stdin.end();
    await this.#reaped;
  }
}
