// @ts-check
// The driver for kafkajs. driver.go has the protocol.
'use strict'

const { once } = require('node:events')
const { readFileSync } = require('node:fs')
const { createInterface } = require('node:readline')
const { CompressionTypes, Kafka, logLevel } = require('kafkajs')

/** @type {Record<string, import('kafkajs').CompressionTypes>} */
const CODECS = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP }

/**
 * @param {Kafka} kafka
 * @param {string} topic
 * @param {string} codec
 * @returns {Promise<void>}
 */
async function produce(kafka, topic, codec) {
  const messages = readFileSync(0, 'utf8')
    .trimEnd()
    .split('\n')
    .map(line => line.split('\t'))
    .map(([key, value]) => ({ key, value }))
  const producer = kafka.producer()
  await producer.connect()
  await producer.send({ topic, messages, compression: CODECS[codec] })
  await producer.disconnect()
}

/**
 * @param {Kafka} kafka
 * @param {string} topic
 * @returns {Promise<void>}
 */
async function stream(kafka, topic) {
  const producer = kafka.producer()
  await producer.connect()
  const sends = []
  for await (const line of createInterface({ input: process.stdin })) {
    const [key, value] = line.split('\t')
    const fate = producer.send({ topic, messages: [{ key, value }] }).then(() => 'ok', String)
    sends.push(fate.then(text => console.log(`${key}\t${text}`)))
  }
  await Promise.all(sends)
  await producer.disconnect()
}

/**
 * @param {Kafka} kafka
 * @param {string} topic
 * @param {string} groupId
 * @returns {Promise<void>}
 */
async function consume(kafka, topic, groupId) {
  const stopped = once(process, 'SIGTERM')
  const consumer = kafka.consumer({ groupId })
  // After most errors it starts again by itself.
  consumer.on(consumer.events.CRASH, ({ payload }) => console.error(`consumer error: ${payload.error}`))
  await consumer.connect()
  await consumer.subscribe({ topics: [topic], fromBeginning: true })
  await consumer.run({
    eachMessage: async ({ partition, message }) => {
      console.log([partition, message.offset, message.key, message.value].join('\t'))
    },
  })
  await stopped
  await consumer.disconnect()
}

/** @returns {Partial<import('kafkajs').KafkaConfig>} the settings for SASL_SSL, if the environment asks for it */
function login() {
  const { DRIVER_MECHANISM, DRIVER_USER: username = '', DRIVER_PASSWORD: password = '', DRIVER_CA_FILE = '' } = process.env
  if (!DRIVER_MECHANISM) {
    return {}
  }
  const mechanism = /** @type {'plain'} */ (DRIVER_MECHANISM.toLowerCase())
  return { ssl: { ca: readFileSync(DRIVER_CA_FILE) }, sasl: { mechanism, username, password } }
}

/**
 * @param {Kafka} kafka
 * @param {string} topic
 * @param {string} id
 * @returns {Promise<void>}
 */
async function transact(kafka, topic, id) {
  const producer = kafka.producer({ transactionalId: id, idempotent: true, maxInFlightRequests: 1 })
  await producer.connect()
  /** @type {import('kafkajs').Transaction} */
  let open
  /** @type {Record<string, (argument: string) => Promise<unknown>>} */
  const known = {
    begin: async () => (open = await producer.transaction()),
    commit: () => open.commit(),
    abort: () => open.abort(),
    send: value => open.send({ topic, messages: [0, 1].map(partition => ({ key: value, value, partition })) }),
    offset: offset => open.sendOffsets({ consumerGroupId: id, topics: [{ topic, partitions: [{ partition: 0, offset }] }] }),
  }
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, argument] = line.split(' ')
    console.log(await known[name](argument).then(() => 'ok', (/** @type {unknown} */ error) => `error ${error}`))
  }
}

const [mode, brokers, topic, codecOrGroup] = process.argv.slice(2)
// Below this level, kafkajs logs to standard output.
const kafka = new Kafka({ brokers: brokers.split(','), logLevel: logLevel.WARN, ...login() })
const run = { produce, stream, transact }[mode] ?? consume
run(kafka, topic, codecOrGroup).catch((/** @type {unknown} */ error) => {
  console.error(error)
  process.exit(1)
})
