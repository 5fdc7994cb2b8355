package assignor

// Range gives each subscriber of a topic one run of its partitions, in the order
// of members. Topics with the same subscribers and partition count are split at the
// same places, whatever is left out of each, so that a member can join them by key.
func Range(topics []Topic, members []Member) []Assignment {
	result := make([]Assignment, len(members))
	for _, p := range pools(topics, members) {
		byCount := make(map[int][]Topic)
		for _, t := range p.topics {
			byCount[topics[t].Count] = append(byCount[topics[t].Count], topics[t])
		}
		for count, aligned := range byCount {
			owners := splitRange(numbersInUse(aligned, count), count, p.members)
			for _, topic := range aligned {
				deal(result, topic, owners)
			}
		}
	}
	return result
}

// numbersInUse lists the partition numbers that are assignable in any of the topics.
func numbersInUse(topics []Topic, count int) []int {
	used := make([]bool, count)
	for _, topic := range topics {
		for _, p := range topic.Assignable {
			used[p] = true
		}
	}
	var numbers []int
	for number, inUse := range used {
		if inUse {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// splitRange returns an owner for each of the numbers. The first members get what does not divide evenly.
func splitRange(numbers []int, count int, members []int) []int {
	owners := make([]int, count)
	each, extra := len(numbers)/len(members), len(numbers)%len(members)
	for i, member := range members {
		size := each
		if i < extra {
			size++
		}
		for _, number := range numbers[:size] {
			owners[number] = member
		}
		numbers = numbers[size:]
	}
	return owners
}
