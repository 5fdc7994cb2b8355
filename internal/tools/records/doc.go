// Package records finds and reads the records of any Kafka cluster, for `consume` and the console.
//
// A search fixes the offsets that it will read, fetches from all leaders at once, and judges each record where it
// lies in its batch. Its [Result] accounts for every offset: read, left by choice, left at a limit, or out of reach.
package records
