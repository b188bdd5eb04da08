package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

func consumeWithFranzGo(stay context.Context, m member) error {
	balancers := map[string]kgo.GroupBalancer{
		"range":              kgo.RangeBalancer(),
		"roundrobin":         kgo.RoundRobinBalancer(),
		"sticky":             kgo.StickyBalancer(),
		"cooperative-sticky": kgo.CooperativeStickyBalancer(),
		// Under the consumer protocol, this asks for the broker's assignor of that name.
		"uniform": kgo.CooperativeStickyBalancer(),
	}
	reporter := func(verb string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			m.reportEach(verb, partitions)
		}
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(m.address),
		kgo.ClientID(m.name),
		kgo.ConsumerGroup(m.settings["group.id"]),
		kgo.ConsumeTopics(m.topics...),
		kgo.Balancers(balancers[m.settings["assignor"]]),
		kgo.HeartbeatInterval(pollInterval),
		kgo.FetchMaxWait(pollInterval),
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(reporter("assigned")),
		kgo.OnPartitionsRevoked(reporter("released")),
		kgo.OnPartitionsLost(reporter("released")),
	}
	if m.settings["group.protocol"] == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	if instance, isStatic := m.settings["group.instance.id"]; isStatic {
		options = append(options, kgo.InstanceID(instance))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance()
	for {
		fetches := client.PollFetches(stay)
		if stay.Err() != nil {
			return nil
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		for _, record := range fetches.Records() {
			m.report("read", record.Topic, record.Partition, record.Offset, string(record.Value))
			m.report("committing", record.Topic, record.Partition, record.Offset+1)
			if err := client.CommitRecords(context.Background(), record); err != nil {
				return err
			}
			m.report("committed", record.Topic, record.Partition)
		}
		client.AllowRebalance()
	}
}
