// @ts-check
// The fleet for kafkajs. fleet.go has the protocol.
'use strict'

const { createInterface } = require('node:readline')
const { setTimeout: sleep } = require('node:timers/promises')
const { Kafka, logLevel } = require('kafkajs')

const [brokers, age] = process.argv.slice(2)
const timers = age === '0' ? {} : { metadataMaxAge: Number(age) }
// Below this level, kafkajs logs to standard output.
const kafka = new Kafka({ brokers: brokers.split(','), logLevel: logLevel.WARN })
let pace = 0

/**
 * kafkajs has one protocol and one assignor.
 * @param {string[]} fields
 * @returns {Promise<void>}
 */
async function consume([member, topic, groupId, , , reset]) {
  // A slow member that fetched its whole backlog at once would not look at its metadata for minutes.
  const consumer = kafka.consumer({ groupId, maxBytesPerPartition: 512, ...timers })
  await consumer.connect()
  await consumer.subscribe({ topics: [topic], fromBeginning: reset === 'earliest' })
  await consumer.run({
    eachMessage: async ({ partition, message }) => {
      console.log([member, partition, message.offset, message.key, message.value].join('\t'))
      if (pace > 0) {
        await sleep(pace)
      }
    },
  })
}

/** @type {Map<string, import('kafkajs').Message[]>} */
const queues = new Map()

/**
 * Sends what is queued, in batches that fit a fetch, and one call at a time: kafkajs keeps no order between calls.
 * @param {string} topic
 * @param {import('kafkajs').Message[]} queue
 * @returns {Promise<never>}
 */
async function produce(topic, queue) {
  const producer = kafka.producer(timers)
  await producer.connect()
  for (;;) {
    await (queue.length > 0 ? producer.send({ topic, messages: queue.splice(0, 16) }) : sleep(50))
  }
}

// A rejected promise ends the process.
createInterface({ input: process.stdin }).on('line', line => {
  const [verb, ...fields] = line.split('\t')
  if (verb === 'join') {
    consume(fields)
  } else if (verb === 'pace') {
    pace = Number(fields[0])
  } else {
    const [topic, key, value] = fields
    const queue = queues.get(topic) ?? []
    queue.push({ key, value })
    if (!queues.has(topic)) {
      queues.set(topic, queue)
      produce(topic, queue)
    }
  }
})
