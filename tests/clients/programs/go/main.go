// Hosts group members of a Go library. The harness's groups/members.rs has the dialogue.
//
//	members franz-go|sarama ADDRESS
//	members round-trip ADDRESS TOPIC [NAME=VALUE]...
package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"time"
)

const pollInterval = 100 * time.Millisecond

type member struct {
	address  string
	name     string
	topics   []string
	settings map[string]string
}

func (m member) report(words ...any) {
	fmt.Println(append([]any{m.name}, words...)...)
}

func (m member) reportEach(verb string, partitions map[string][]int32) {
	for topic, indexes := range partitions {
		for _, index := range indexes {
			m.report(verb, topic, index)
		}
	}
}

func main() {
	if os.Args[1] == "round-trip" {
		if err := roundTrip(os.Args[2], os.Args[3], os.Args[4:]); err != nil {
			panic(err)
		}
		return
	}
	consume := map[string]func(context.Context, member) error{
		"franz-go": consumeWithFranzGo,
		"sarama":   consumeWithSarama,
	}[os.Args[1]]
	leavers := map[string]context.CancelFunc{}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		words := strings.Fields(input.Text())
		if words[0] == "leave" {
			leavers[words[1]]()
			continue
		}
		m := member{os.Args[2], words[1], strings.Split(words[2], ","), map[string]string{}}
		for _, setting := range words[3:] {
			name, value, _ := strings.Cut(setting, "=")
			m.settings[name] = value
		}
		stay, leave := context.WithCancel(context.Background())
		leavers[m.name] = leave
		go func() {
			if err := consume(stay, m); err != nil {
				m.report("failed", err)
			} else {
				m.report("left")
			}
		}()
	}
}
