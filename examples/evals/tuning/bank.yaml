# Model-written, model-labelled conversations. The built-in model was tuned on these.
agent: ../../bank_agent.yaml
conversations:
  - name: payday
    turns:
      - user: how much have I got in checking
        call: ShowBalance
        arguments: {account: checking}
      - user: nice, stick 300 of that in savings
        call: MoveMoney
        arguments: {from_account: checking, to_account: savings, amount: 300}
        then: approve
  - name: the wrong direction
    turns:
      - user: Transfer 150 from the joint account to savings
        call: MoveMoney
        arguments: {from_account: joint, to_account: savings, amount: 150}
        then: reject
      - user: Argh, I meant the opposite direction
        call: MoveMoney
        arguments: {from_account: savings, to_account: joint, amount: 150}
        then: approve
  - name: a transfer bit by bit
    turns:
      - user: I'd like to move some money around
      - user: out of savings, into checking
      - user: '62.50'
        call: MoveMoney
        arguments: {from_account: savings, to_account: checking, amount: 62.5}
        then: approve
  - name: a stranger's purchase
    turns:
      - user: show me what's gone out of checking lately
        call: ListPayments
        arguments: {account: checking}
      - user: and the joint one
        call: ListPayments
        arguments: {account: joint}
      - user: wait, that Gadget Store payment wasn't me, I've never shopped there. Dispute it
        call: DisputePayment
        arguments: {reason: not mine}
        row: {list: 1, position: 3}
        then: approve
  - name: a new pin and a balance
    turns:
      - user: I've forgotten my card PIN, can you reset it?
      - user: Oh well. What's my savings balance then?
        call: ShowBalance
        arguments: {account: savings}
  - name: two balances
    turns:
      - user: Morning! Balances for savings and joint please
        calls:
          - {call: ShowBalance, arguments: {account: savings}}
          - {call: ShowBalance, arguments: {account: joint}}
      - user: That's all, have a good one
  - name: more to savings in spanish
    turns:
      - user: Pasa 200 euros de la cuenta corriente a la de ahorros
        call: MoveMoney
        arguments: {from_account: checking, to_account: savings, amount: 200}
        then: reject
      - user: mejor que sean 250
        call: MoveMoney
        arguments: {from_account: checking, to_account: savings, amount: 250}
        then: approve
  - name: the water bill in portuguese
    turns:
      - user: Quais foram os últimos pagamentos da conta conjunta?
        call: ListPayments
        arguments: {account: joint}
      - user: O valor da água está errado, devia ser 27. Quero contestar esse pagamento
        call: DisputePayment
        arguments: {reason: wrong amount}
        row: {position: 2}
        then: approve
