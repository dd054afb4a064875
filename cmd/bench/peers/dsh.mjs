// The DeepSeek Harness side of cmd/bench. It takes a job as JSON in its one
// argument, does it through DSH's own services, and prints a sample as JSON.
// Loading DSH is never timed.
import { createReadStream } from 'node:fs'
import { createInterface } from 'node:readline'
import { Context } from '@deepseek-ai/cordis'
import { CallId } from '@deepseek-ai/dsh-llm'
import SessionService, { SESSION_FORMAT_VERSION, SessionId } from '@deepseek-ai/dsh-session'
import JsonlStore from '@deepseek-ai/dsh-session-persistence-jsonl'

/** @typedef {import('@deepseek-ai/dsh-session').SessionEvent} SessionEvent */
/** @typedef {{kind: string, dir: string, input: string, sessions: number, records: number, batch: number}} Job */

/** @param {string} dir */
async function openStore(dir) {
  const ctx = new Context()
  await ctx.plugin(SessionService)
  await ctx.plugin(JsonlStore, { root: dir })
  return ctx.sessionPersistence
}

/** @param {number} index */
const nameOf = (index) => SessionId(`s${index}`)

/**
 * @param {Awaited<ReturnType<typeof openStore>>} store
 * @param {number} index
 */
const create = (store, index) =>
  store.create({ version: SESSION_FORMAT_VERSION, id: nameOf(index), createdAt: Date.now(), cwd: `/project${index % 20}` })

/**
 * Yields the job's records, a batch at a time.
 * @param {Job} job
 * @returns {AsyncGenerator<SessionEvent[]>}
 */
async function* batches(job) {
  let batch = []
  for await (const line of createInterface({ input: createReadStream(job.input) })) {
    if (batch.push(JSON.parse(line)) === job.batch) {
      yield batch
      batch = []
    }
  }
}

/**
 * Returns the seconds that work takes.
 * @param {() => Promise<unknown>} work
 */
async function timed(work) {
  const start = performance.now()
  await work()
  return (performance.now() - start) / 1000
}

/** @param {number[]} values */
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1]

/**
 * @param {unknown} got
 * @param {unknown} want
 */
function expect(got, want) {
  if (got !== want) throw new Error(`got ${got}, want ${want}`)
}

/** @type {Record<string, (job: Job) => Promise<{seconds: number, median?: number}>>} */
const jobs = {
  async append(job) {
    const store = await openStore(job.dir)
    const all = await Array.fromAsync(batches(job))
    const sessions = Array.from({ length: job.sessions }, (_, index) => index)
    for (const index of sessions) {
      await create(store, index)
      await store.append(nameOf(index), all[0])
    }
    /** @type {number[]} */
    const each = []
    const seconds = await timed(() =>
      Promise.all(sessions.map(async (index) => {
        for (const batch of all.slice(1)) each.push(await timed(() => store.append(nameOf(index), batch)))
      })))
    return { seconds, median: median(each) }
  },

  async fill(job) {
    const store = await openStore(job.dir)
    for (let index = 0; index < job.sessions; index++) {
      await create(store, index)
      for await (const batch of batches(job)) await store.append(nameOf(index), batch)
    }
    return { seconds: 0 }
  },

  async tail(job) {
    const store = await openStore(job.dir)
    return { seconds: await timed(async () => expect((await store.readFrom(nameOf(0), job.records - 100)).events.length, 100)) }
  },

  async read(job) {
    const store = await openStore(job.dir)
    return { seconds: await timed(async () => expect((await store.load(nameOf(0))).events.length, job.records)) }
  },

  async list(job) {
    const store = await openStore(job.dir)
    return { seconds: await timed(async () => expect((await store.list()).length, job.sessions)) }
  },

  async command(job) {
    const ctx = new Context()
    await ctx.plugin((await import('@deepseek-ai/dsh-system-prompt')).default, {})
    await ctx.plugin((await import('@deepseek-ai/dsh-tools')).default, {})
    await ctx.plugin((await import('@deepseek-ai/dsh-subprocess-local')).default)
    await ctx.plugin((await import('@deepseek-ai/dsh-sandbox-local')).default, {})
    await ctx.plugin((await import('@deepseek-ai/dsh-sandbox-policy')).default, { mode: 'workspace-write', workspaceRoot: job.input })
    await ctx.plugin((await import('@deepseek-ai/dsh-bash-sandbox')).default, { cwd: job.input })
    await ctx.plugin(await import('@deepseek-ai/dsh-shell-env'), {})
    await ctx.plugin(await import('@deepseek-ai/dsh-tool-bash'), {})
    const each = []
    for (let i = 0; i < job.records; i++) {
      each.push(await timed(async () => {
        const call = { callId: CallId(`call${i}`), name: 'bash', arguments: { command: 'true', description: 'nothing' } }
        const result = await ctx.tools.execute({ ...call, signal: new AbortController().signal })
        if (result.isError) throw new Error(result.error.message)
        const value = /** @type {{exitCode: number, sandbox: {mode: string}}} */ (result.value)
        expect(`${value.exitCode} ${value.sandbox.mode}`, '0 workspace-write')
      }))
    }
    return { seconds: 0, median: median(each) }
  },
}

/** @type {Job} */
const job = JSON.parse(process.argv[2])
const sample = { ...(await jobs[job.kind](job)), peakBytes: process.resourceUsage().maxRSS * 1024 }
process.stdout.write(JSON.stringify(sample), () => process.exit(0))
