package host

import (
	"cmp"
	"slices"
)

// ShareGPUs returns the GPU for each rank of each task of one node, given the
// UUIDs that each task sees.
//
// With ranksPerTask 0, the GPUs are shared out as evenly as they can be among
// the tasks that see them, a rank to a GPU, and a task left without one still
// gets a rank. Otherwise every task gets that many ranks. Either way ranks share
// a GPU only where they must, and then evenly. A task's ranks follow the order
// in which it sees its GPUs; if it sees none, they get "".
func ShareGPUs(visibleByTask [][]string, ranksPerTask int) [][]string {
	counts := slices.Repeat([]int{ranksPerTask}, len(visibleByTask))
	if ranksPerTask <= 0 {
		counts = gpusPerTask(visibleByTask)
	}

	var choicesByRank [][]string
	for task, visible := range visibleByTask {
		if len(visible) == 0 {
			visible = []string{""}
		}
		counts[task] = max(counts[task], 1)
		for range counts[task] {
			choicesByRank = append(choicesByRank, visible)
		}
	}

	gpuByRank := chooseEvenly(choicesByRank)
	shares := make([][]string, len(visibleByTask))
	for task, visible := range visibleByTask {
		shares[task] = slices.Clip(gpuByRank[:counts[task]])
		gpuByRank = gpuByRank[counts[task]:]
		slices.SortFunc(shares[task], func(a, b string) int {
			return cmp.Compare(slices.Index(visible, a), slices.Index(visible, b))
		})
	}
	return shares
}

// gpusPerTask counts what each task gets when every GPU goes to one that sees it.
func gpusPerTask(visibleByTask [][]string) []int {
	var gpus []string
	var tasksByGPU [][]int
	for task, visible := range visibleByTask {
		for _, uuid := range visible {
			gpu := slices.Index(gpus, uuid)
			if gpu < 0 {
				gpu = len(gpus)
				gpus = append(gpus, uuid)
				tasksByGPU = append(tasksByGPU, nil)
			}
			tasksByGPU[gpu] = append(tasksByGPU[gpu], task)
		}
	}
	counts := make([]int, len(visibleByTask))
	for _, task := range chooseEvenly(tasksByGPU) {
		counts[task]++
	}
	return counts
}

// chooseEvenly puts each item in one of the bins that it may use, so that the
// bins are as level as they can be (an optimal semi-matching). Of equal bins, an
// item takes the one that it lists first. Every item must list one.
//
// Being greedy is not enough: an earlier item may sit in a later one's only bin.
// So each item looks for the emptiest bin that a chain of moves can reach.
func chooseEvenly[Bin comparable](choices [][]Bin) []Bin {
	chosen := make([]Bin, len(choices))
	load := map[Bin]int{}
	for item := range choices {
		var reached []Bin
		mover := map[Bin]int{} // the item that would move into each reached bin
		reach := func(by int) {
			for _, bin := range choices[by] {
				if _, seen := mover[bin]; !seen {
					mover[bin] = by
					reached = append(reached, bin)
				}
			}
		}
		reach(item)
		for i := 0; i < len(reached); i++ {
			for earlier, bin := range chosen[:item] {
				if bin == reached[i] {
					reach(earlier)
				}
			}
		}

		bin := slices.MinFunc(reached, func(a, b Bin) int { return cmp.Compare(load[a], load[b]) })
		load[bin]++
		for mover[bin] != item {
			moved := mover[bin]
			bin, chosen[moved] = chosen[moved], bin
		}
		chosen[item] = bin
	}
	return chosen
}
