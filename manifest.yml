display_information:
  name: Towline
  description: Coordination, spend control and governed queries for your AI agents
  background_color: "#17324d"
features:
  bot_user:
    display_name: Towline
    always_online: true
  app_home:
    home_tab_enabled: true
    messages_tab_enabled: true
    messages_tab_read_only_enabled: true
  slash_commands:
    - command: /towline
      description: Agents, leases, tasks, budgets and queries
      usage_hint: status | tell AGENT TEXT | task TEXT | budget | query ...
      should_escape: true
  shortcuts:
    - name: Make this a task
      type: message
      callback_id: make_task
      description: Queue this message as a task for an agent
    - name: Mark as a decision
      type: message
      callback_id: make_decision
      description: Tell every new agent what this message settles
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - channels:read
      - chat:write
      - chat:write.customize
      - commands
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:write
      - reactions:write
      - users:read
settings:
  event_subscriptions:
    bot_events:
      - app_home_opened
      - app_mention
      - app_uninstalled
      - channel_id_changed
      - channel_left
      - channel_shared
      - group_left
      - member_joined_channel
      - message.channels
      - message.groups
      - tokens_revoked
      - user_change
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
