// Package doctor audits a Kafka-compatible cluster.
//
// Package admin reads a Snapshot through the Kafka protocol. Diagnose, which
// is pure, runs the rules over it and returns a Report: plain data, for a
// terminal or a web page to show. Its strings hold names from the cluster as
// they are, so whoever shows them escapes them.
//
// A rule names the sources that it needs, and is skipped without them. It passes
// only if it calls judged for something and cannotJudge for nothing, so one that
// is silent does not. It may name another finding as the cause of its own;
// Diagnose then folds the symptom into the cause, so that one cause is one finding.
package doctor
