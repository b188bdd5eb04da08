package main

import (
	"context"
	"sync"

	"github.com/IBM/sarama"
)

type saramaHandler struct {
	member
	// A commit sends what every claim has marked.
	committing sync.Mutex
}

func (h *saramaHandler) Setup(session sarama.ConsumerGroupSession) error {
	h.reportEach("assigned", session.Claims())
	return nil
}

func (h *saramaHandler) Cleanup(session sarama.ConsumerGroupSession) error {
	h.reportEach("released", session.Claims())
	return nil
}

func (h *saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for record := range claim.Messages() {
		h.committing.Lock()
		h.report("read", record.Topic, record.Partition, record.Offset, string(record.Value))
		h.report("committing", record.Topic, record.Partition, record.Offset+1)
		session.MarkMessage(record, "")
		// A refusal goes to the group's errors, and fails the member.
		session.Commit()
		h.report("committed", record.Topic, record.Partition)
		h.committing.Unlock()
	}
	return nil
}

func consumeWithSarama(stay context.Context, m member) error {
	strategies := map[string]sarama.BalanceStrategy{
		"range":      sarama.NewBalanceStrategyRange(),
		"roundrobin": sarama.NewBalanceStrategyRoundRobin(),
		"sticky":     sarama.NewBalanceStrategySticky(),
	}
	config := sarama.NewConfig()
	config.Version = sarama.MaxVersion
	config.ClientID = m.name
	config.Consumer.Group.InstanceId = m.settings["group.instance.id"]
	config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{strategies[m.settings["assignor"]]}
	config.Consumer.Group.Heartbeat.Interval = pollInterval
	config.Consumer.MaxWaitTime = pollInterval
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.Return.Errors = true
	group, err := sarama.NewConsumerGroup([]string{m.address}, m.settings["group.id"], config)
	if err != nil {
		return err
	}
	go func() {
		for err := range group.Errors() {
			m.report("failed", err)
		}
	}()
	for stay.Err() == nil {
		if err := group.Consume(stay, m.topics, &saramaHandler{member: m}); err != nil {
			return err
		}
	}
	return group.Close()
}
