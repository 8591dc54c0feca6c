# Model-written, model-labelled conversations, set aside for scoring. Do not tune on them.
agent: ../../bank_agent.yaml
conversations:
  - name: rent covered and put back
    turns:
      - user: Top up the joint account with 425 from my checking, rent's due
        call: MoveMoney
        arguments: {from_account: checking, to_account: joint, amount: 425}
        then: approve
      - user: oh for god's sake, she's already paid it. move it all back
        call: MoveMoney
        arguments: {from_account: joint, to_account: checking, amount: 425}
        then: approve
  - name: the wrong pot
    turns:
      - user: put €90 in checking, take it from savings
        call: MoveMoney
        arguments: {from_account: savings, to_account: checking, amount: 90}
        then: reject
      - user: no leave my savings alone actually, use the joint
        call: MoveMoney
        arguments: {from_account: joint, to_account: checking, amount: 90}
        then: approve
  - name: a cottage that never was
    turns:
      - user: Can I see the recent payments on my savings account?
        call: ListPayments
        arguments: {account: savings}
      - user: I want to dispute the 780 one
      - user: I paid for a cottage and they never provided it. Got nothing at all
        call: DisputePayment
        arguments: {reason: never delivered}
        row: {position: 2}
        then: approve
  - name: a balance in french
    turns:
      - user: Salut, il reste combien sur le compte joint ?
        call: ShowBalance
        arguments: {account: joint}
      - user: c'est tout ?! montre-moi les dernières dépenses dessus
        call: ListPayments
        arguments: {account: joint}
  - name: saving a bonus
    turns:
      - user: afternoon, hope they're not working you too hard
      - user: my bonus landed in checking and I want some of it in savings before I blow it
      - user: let's say 1,200
        call: MoveMoney
        arguments: {from_account: checking, to_account: savings, amount: 1200}
        then: approve
